kind: http
invoke:
  url: ${URL}/run
  body:
    appName: ${MODEL}
    userId: rook
    sessionId: "{{conversation}}"
    newMessage: {role: user, parts: [{text: "{{goal}}"}]}
response:
  also_said: "$[*].content.parts[?search(@.inlineData.mimeType, '^text/')].inlineData.data"
  ignore:
    - "$[*]['id','invocationId','author','branch','nodeInfo','modelVersion','finishReason','usageMetadata','longRunningToolIds']"
    - "$[*].content.role"
    - "$['appName','userId']"
    - "$[*].actions.requestedToolConfirmations"
    # Thinking.
    - "$[*].content.parts[?@.thought==true]"
    - "$[*].content.parts[*].thoughtSignature"
result:
  from: json_path
  path:
    # A tool that skips summarization has the last word.
    - "$[?@==$[-1] && @.actions.skipSummarization==true].content.parts[*].functionResponse.response"
    - "$[?@.author!='user' && @.partial!=true && @.content.parts[*].text].content.parts"
  last: true
error_when: [{json_path: "$[*]['errorCode','errorMessage']"}, {json_path: $.error}, {json_path: "$[-1].interrupted", equals: true}]
approval:
  pause:
    path: "$[?@.partial!=true].content.parts[?@.functionCall.name=='adk_request_confirmation'].functionCall"
    id: $.id
    call_id: $.args.originalFunctionCall.id
    tool: $.args.originalFunctionCall.name
    arguments: $.args.originalFunctionCall.args
  approve: {functionResponse: {id: "{{pause.id}}", name: adk_request_confirmation, response: {confirmed: true}}}
  reject: {functionResponse: {id: "{{pause.id}}", name: adk_request_confirmation, response: {confirmed: false}}}
  # The tool decides what a payload means.
  edit:
    functionResponse:
      id: "{{pause.id}}"
      name: adk_request_confirmation
      response: {confirmed: true, payload: "{{pause.arguments}}"}
  refusal: [This tool call is rejected., This tool call requires confirmation]
  invoke: {body: {newMessage: {role: user, parts: "{{pause.answers}}"}}}
conversation:
  kind: open
  open: {url: "${ROOT}/apps/${MODEL}/users/rook/sessions", body: {}}
  id_path: $.id
observe:
  usage:
    input: "$[*].usageMetadata.promptTokenCount"
    output: "$[*].usageMetadata.candidatesTokenCount"
    uncounted: "$[?@.content.role=='model' && @.partial!=true && !@.usageMetadata]"
  calls:
    path: "$[?@.partial!=true].content.parts[*].functionCall"
    arguments: $.args
    id: $.id
    result: {path: "$[*].content.parts[*].functionResponse", id: $.id, name: $.name, output: $.response}
    optional: true
    incomplete_when:
      - {json_path: "$[*].content.parts[*]['executableCode','toolCall']"}
      - {json_path: "$[*].groundingMetadata.*"}
