profile:
  kind: script
  invoke: {file: agent.py, function: answer}
  pricing: {input: 2.50, output: 10}
scenarios:
  - id: book-and-cancel
    turns:
      - say: Book a table for two.
        capture: {code: {regex: 'code (\w+)'}}
        expect:
          - called: book_table
          - not_called: cancel_booking
      - say: Cancel {{ code }}.
        expect:
          - called: {tool: cancel_booking, arguments: {code: "{{ code }}"}}
    expect:
      - script: {file: checks.py, function: is_polite}
      - cost: {max: 0.01}
