kind: http
invoke:
  url: ${URL}/v1/chat/completions
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", messages: "{{messages}}"}
response:
  ignore:
    - "$['id','object','model','system_fingerprint','service_tier','obfuscation','usage']"
    - "$.choices[*]['finish_reason','logprobs']"
    - "$.choices[*].message['role','reasoning','reasoning_content','reasoning_details']"
result: {from: json_path, path: ["$.choices[0].message.content", "$.choices[0].message.refusal", "$.choices[0].message.audio.transcript"]}
error_when: [{json_path: $.error}, {json_path: "$.choices[*].error"}]
conversation: {kind: history}
observe:
  usage: true
  calls:
    - path: "$.choices[*].message.tool_calls[*]"
      name: [$.function.name, $.custom.name]
      arguments: [$.function.arguments, $.custom.input]
      optional: true
    - {path: "$.choices[*].message.function_call", optional: true}
