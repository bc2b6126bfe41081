kind: http
invoke:
  url: ${URL}/v1/responses
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", input: "{{goal}}"}
result:
  from: json_path
  path: ["$.output[?@.type=='message'].content[?@.type=='output_text'].text", "$.output[*].content[*].refusal"]
error_when: [{json_path: $.error}, {json_path: $.status, in: [failed, cancelled, incomplete]}]
conversation: {kind: field, id_path: $.id, send_as: body.previous_response_id}
observe:
  usage: true
  calls: {path: "$.output[?@.type=='function_call']"}
