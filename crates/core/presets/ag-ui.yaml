kind: http
invoke:
  url: ${URL}
  headers: {Accept: text/event-stream}
  body:
    threadId: "{{session}}"
    runId: "{{session}}-{{turn}}"
    messages: "{{messages}}"
    state: {}
    tools: []
    context: []
    forwardedProps: {}
response:
  kind: sse
  delta_path: $.delta
  delta_when: {json_path: $.type, in: [TEXT_MESSAGE_CONTENT, TEXT_MESSAGE_CHUNK]}
  delta_key: $.messageId
  restart_when: {json_path: $.toolCallId}
  done_when: {json_path: $.type, equals: RUN_FINISHED}
  cumulative: $.messages
  also_said:
    - "$.messages[?@.role=='assistant'].content"
    - $.result
    - "$.outcome.interrupts[*].message"
    - "$[?@==$.content && $.type=='ACTIVITY_SNAPSHOT']"
    - "$.patch[*].value"
error_when: [{json_path: $.type, equals: RUN_ERROR}, {json_path: $.outcome.type, equals: cancelled}]
conversation:
  kind: history
  message: {id: "{{message_id}}", role: "{{role}}", content: "{{content}}"}
observe:
  usage: {input: "$.usage[*].inputTokens", output: "$.usage[*].outputTokens"}
  calls:
    path: $
    when: {json_path: $.type, in: [TOOL_CALL_START, TOOL_CALL_ARGS, TOOL_CALL_CHUNK, TOOL_CALL_RESULT]}
    key: $.toolCallId
    name: $.toolCallName
    arguments: $.delta
    output: $.content
    optional: true
    incomplete_when: {json_path: $.outcome.type, equals: interrupt}
