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
  ignore:
    - "$['type','threadId','runId','messageId','parentMessageId','role','usage']"
    - "$.outcome.type"
    - "$.outcome.interrupts[*]['reason','responseSchema']"
    - "$.messages[*]['id','role','toolCallId']"
    # Thinking, and tools' results.
    - "$[?@==$.delta && ($.type=='REASONING_MESSAGE_CONTENT' || $.type=='REASONING_MESSAGE_CHUNK' || $.type=='THINKING_TEXT_MESSAGE_CONTENT')]"
    - "$['encryptedValue','subtype','entityId']"
    - "$.messages[?@.role=='tool' || @.role=='reasoning']"
error_when: [{json_path: $.type, equals: RUN_ERROR}, {json_path: $.outcome.type, equals: cancelled}]
approval:
  pause: {path: "$.outcome.interrupts[*]", id: $.id, call_id: $.toolCallId}
  approve:
    call: {id: "{{pause.call_id}}", type: function, function: {name: "{{pause.tool}}", arguments: "{{pause.asked_text}}"}}
    resume: {interruptId: "{{pause.id}}", status: resolved, payload: {approved: true}}
  reject:
    call: {id: "{{pause.call_id}}", type: function, function: {name: "{{pause.tool}}", arguments: "{{pause.asked_text}}"}}
    resume: {interruptId: "{{pause.id}}", status: resolved, payload: {approved: false, reason: "{{pause.reason}}"}}
  edit:
    call: {id: "{{pause.call_id}}", type: function, function: {name: "{{pause.tool}}", arguments: "{{pause.asked_text}}"}}
    resume: {interruptId: "{{pause.id}}", status: resolved, payload: {approved: true, editedArgs: "{{pause.arguments}}"}}
  earlier_call:
    - id: "{{pause.call_id}}-call"
      role: assistant
      toolCalls: [{id: "{{pause.call_id}}", type: function, function: {name: "{{pause.tool}}", arguments: "{{pause.arguments_text}}"}}]
    - {id: "{{pause.call_id}}-result", role: tool, toolCallId: "{{pause.call_id}}", content: "{{pause.result_text}}"}
  applies_edits: true
  invoke:
    body:
      messages: ["{{messages}}", {id: "{{session}}-a{{turn}}", role: assistant, toolCalls: "{{pause.each.call}}"}]
      resume: "{{pause.each.resume}}"
conversation:
  kind: history
  message: {id: "{{message_id}}", role: "{{role}}", content: "{{content}}"}
observe:
  usage: {input: "$.usage[*].inputTokens", output: "$.usage[*].outputTokens"}
  calls:
    path: $
    when: {json_path: $.type, in: [TOOL_CALL_START, TOOL_CALL_ARGS, TOOL_CALL_CHUNK, TOOL_CALL_RESULT]}
    key: $.toolCallId
    id: $.toolCallId
    name: $.toolCallName
    arguments: $.delta
    output: $.content
    # Pydantic AI gives a structured answer through an output tool.
    answer_when:
      - {json_path: $.toolCallName, equals: final_result}
      - {json_path: $.content, equals: Final result processed.}
    optional: true
