kind: http
invoke:
  url: ${URL}/v1/chat/completions
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", messages: "{{messages}}", stream: true, stream_options: {include_usage: true}}
response:
  kind: sse
  delta_path: ["$.choices[0].delta.content", "$.choices[0].delta.refusal", "$.choices[0].delta.audio.transcript"]
  done_when: {data: "[DONE]"}
  ignore:
    - "$['id','object','model','system_fingerprint','service_tier','obfuscation','usage']"
    - "$.choices[*]['finish_reason','logprobs']"
    - "$.choices[*].delta['role','reasoning','reasoning_content','reasoning_details']"
error_when: [{json_path: $.error}, {json_path: "$.choices[*].error"}, {json_path: $.object, equals: error}, {json_path: $.detail}]
conversation: {kind: history}
observe:
  usage: true
  calls:
    - path: "$.choices[0].delta.tool_calls[*]"
      key: $.index
      name: [$.function.name, $.custom.name]
      arguments: [$.function.arguments, $.custom.input]
      optional: true
    - path: "$.choices[?@.delta.function_call]"
      key: $.index
      name: $.delta.function_call.name
      arguments: $.delta.function_call.arguments
      optional: true
