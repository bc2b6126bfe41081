kind: http
invoke:
  url: ${URL}/v1/messages
  headers: {x-api-key: "${ANTHROPIC_API_KEY}", anthropic-version: "2023-06-01"}
  body: {model: "${MODEL}", max_tokens: 4096, messages: "{{messages}}", stream: true}
response:
  kind: sse
  delta_path: $.delta.text
  delta_when: {json_path: $.delta.type, equals: text_delta}
  done_when: {json_path: $.type, equals: message_stop}
error_when: {json_path: $.type, equals: error}
conversation: {kind: history}
observe:
  usage:
    input: [$.usage.input_tokens, $.message.usage.input_tokens]
    output: [$.usage.output_tokens, $.message.usage.output_tokens]
  calls: {path: $, key: $.index, name: $.content_block.name, arguments: $.delta.partial_json}
