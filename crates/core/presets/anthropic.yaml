kind: http
invoke:
  url: ${URL}/v1/messages
  headers: {x-api-key: "${ANTHROPIC_API_KEY}", anthropic-version: "2023-06-01"}
  body: {model: "${MODEL}", max_tokens: 4096, messages: "{{messages}}"}
result: {from: json_path, path: "$.content[?@.type=='text'].text"}
error_when: {json_path: $.type, equals: error}
conversation: {kind: history}
observe:
  usage: true
  calls: {path: "$.content[?@.type=='tool_use']", arguments: $.input}
