kind: http
invoke:
  url: ${URL}/v1/chat/completions
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", messages: "{{messages}}"}
result: {from: json_path, path: ["$.choices[0].message.content", "$.choices[0].message.refusal"]}
error_when: {json_path: $.error}
conversation: {kind: history}
observe:
  usage: true
  calls: {path: "$.choices[0].message.tool_calls[*].function", optional: true}
