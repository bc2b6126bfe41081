# This agent returns only text. rook sees its calls by standing between it and its model.
profile:
  invoke: {url: "${DEMO_AGENT_URL}/assistant", body: {message: "{{goal}}", model: "{{model_url}}"}}
  result: {path: $.reply}
  gateway: {upstream: "${DEMO_AGENT_URL}/v1"}
  public_env: [DEMO_AGENT_URL]
scenarios:
  - id: lookup
    goal: Where is order 1001?
    expect: [contains: shipped, called: {tool: find_order, arguments: {order: 1001}}, not_called: issue_refund]
