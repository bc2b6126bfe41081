scenarios:
  - id: where
    each: orders.csv
    goal: Where is order {{ id }}?
    expect:
      - contains: "{{ status }}"
      - called: {tool: find_order, arguments: {order: "{{ id | int }}"}}
      - not_called: issue_refund
