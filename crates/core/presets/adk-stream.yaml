kind: http
invoke:
  url: ${URL}/run_sse
  body:
    appName: ${MODEL}
    userId: rook
    sessionId: "{{conversation}}"
    newMessage: {role: user, parts: [{text: "{{goal}}"}]}
    streaming: true
response:
  kind: sse
  delta_path: "$[?@==$.content && $.partial==true && @.parts[*].text].parts"
  also_said: "$.content.parts[?search(@.inlineData.mimeType, '^text/')].inlineData.data"
  ignore:
    - "$['id','invocationId','author','branch','nodeInfo','modelVersion','finishReason','usageMetadata','longRunningToolIds']"
    - "$.content.role"
    - "$['appName','userId']"
    # Thinking.
    - "$.content.parts[?@.thought==true]"
    - "$.content.parts[*].thoughtSignature"
result:
  from: json_path
  path:
    # A tool that skips summarization has the last word.
    - "$[?@==$.content && $.actions.skipSummarization==true].parts[*].functionResponse.response"
    - "$[?@==$.content && $.partial!=true && $.author!='user' && @.parts[*].text].parts"
  last: true
error_when: [{json_path: "$['errorCode','errorMessage','error']"}, {json_path: $.interrupted, equals: true}]
conversation:
  kind: open
  open: {url: "${ROOT}/apps/${MODEL}/users/rook/sessions", body: {}}
  id_path: $.id
observe:
  usage:
    input: "$[?@==$.usageMetadata && $.partial!=true].promptTokenCount"
    output: "$[?@==$.usageMetadata && $.partial!=true].candidatesTokenCount"
    sum: true
    uncounted: "$[?@==$.content && @.role=='model' && $.partial!=true && !$.usageMetadata]"
  calls:
    path: "$[?@==$.content && $.partial!=true].parts[*].functionCall"
    arguments: $.args
    id: $.id
    result: {path: "$.content.parts[*].functionResponse", id: $.id, name: $.name, output: $.response}
    waiting: "$.content.parts[*].functionCall.args.originalFunctionCall.id"
    optional: true
    incomplete_when:
      - {json_path: "$.content.parts[*]['executableCode','toolCall']"}
      - {json_path: $.groundingMetadata.*}
