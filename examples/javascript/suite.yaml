x-shared: &shared
  serve: {argv: [node, server.mjs]}
  result: {path: $.reply}
profiles:
  current:
    <<: *shared
    invoke: {url: "http://127.0.0.1:8913/v1", body: {message: "{{goal}}"}}
  candidate:
    <<: *shared
    invoke: {url: "http://127.0.0.1:8913/v2", body: {message: "{{goal}}"}}
scenarios:
  - id: sum
    each:
      - {id: small, a: 2, b: 3}
      - {id: large, a: 1200, b: 34}
      - {id: negative, a: 5, b: -2}
    goal: Add {{ a }} and {{ b }}.
    expect:
      - equals: The sum is {{ a + b }}.
