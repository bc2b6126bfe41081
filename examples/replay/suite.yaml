profile:
  invoke: {argv: [python3, agent.py], stdin: "{{goal}}"}
  gateway: {upstream: openai}
scenarios:
  - id: where
    goal: Where is order 7?
    expect:
      - contains: shipped
      - called: {tool: get_order, arguments: {order_id: 7}}
      - not_called: refund
  - id: refund
    goal: Refund order 7.
    expect:
      - called: {tool: refund, arguments: {order_id: 7}, times: 1}
