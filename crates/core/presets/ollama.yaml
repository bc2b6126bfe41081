kind: http
invoke:
  url: ${URL}/api/chat
  body: {model: "${MODEL}", messages: "{{messages}}"}
response:
  kind: ndjson
  delta_path: $.message.content
  done_when: {json_path: $.done, equals: true}
  ignore:
    - "$['model','created_at','done_reason']"
    - "$.message['role','thinking']"
error_when: {json_path: $.error}
conversation: {kind: history}
observe:
  usage: {input: $.prompt_eval_count, output: $.eval_count}
  calls: {path: "$.message.tool_calls[*].function", optional: true}
