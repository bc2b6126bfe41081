kind: http
invoke:
  url: ${URL}/run
  body:
    appName: ${MODEL}
    userId: rook
    sessionId: "{{conversation}}"
    newMessage: {role: user, parts: [{text: "{{goal}}"}]}
result:
  from: json_path
  path: "$[?@.author!='user' && @.partial!=true && @.content.parts[*].text].content.parts"
  last: true
error_when: [{json_path: "$[*]['errorCode','errorMessage']"}, {json_path: $.error}]
conversation:
  kind: open
  open: {url: "${ROOT}/apps/${MODEL}/users/rook/sessions", body: {}}
  id_path: $.id
observe:
  usage: {input: "$[*].usageMetadata.promptTokenCount", output: "$[*].usageMetadata.candidatesTokenCount"}
  calls:
    path: "$[?@.partial!=true].content.parts[*].functionCall"
    arguments: $.args
    id: $.id
    result: {path: "$[*].content.parts[*].functionResponse", id: $.id, name: $.name, output: $.response}
    optional: true
    incomplete_when:
      - {json_path: "$[*].content.parts[*]['executableCode','toolCall']"}
      - {json_path: "$[*].groundingMetadata.*"}
