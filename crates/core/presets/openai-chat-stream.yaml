kind: http
invoke:
  url: ${URL}/v1/chat/completions
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", messages: "{{messages}}", stream: true, stream_options: {include_usage: true}}
response:
  kind: sse
  delta_path: ["$.choices[0].delta.content", "$.choices[0].delta.refusal"]
  done_when: {data: "[DONE]"}
error_when: {json_path: $.error}
conversation: {kind: history}
observe:
  usage: true
  calls: {path: "$.choices[0].delta.tool_calls[*]", key: $.index, name: $.function.name, arguments: $.function.arguments, optional: true}
