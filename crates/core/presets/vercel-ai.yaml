kind: http
invoke:
  url: ${URL}
  body: {id: "{{session}}", messages: "{{messages}}", trigger: submit-message}
response:
  kind: sse
  delta_path: $.delta
  delta_when: {json_path: $.type, equals: text-delta}
  restart_when: {json_path: $.toolCallId}
  done_when: {data: "[DONE]"}
  also_said: [$.data, "$[?@==$.url && $.type=='file' && search($.url, '^data:text/')]"]
  ignore:
    - "$['type','id','messageId','approvalId','finishReason']"
    # Thinking, and the pieces of arguments that come again whole.
    - "$[?@==$.delta && $.type=='reasoning-delta']"
    - "$.inputTextDelta"
error_when: {json_path: $.type, in: [error, abort]}
approval:
  pause: {path: $, when: {json_path: $.type, equals: tool-approval-request}, id: $.approvalId, call_id: $.toolCallId}
  approve:
    type: "tool-{{pause.tool}}"
    toolCallId: "{{pause.call_id}}"
    state: approval-responded
    input: "{{pause.arguments}}"
    approval: {id: "{{pause.id}}", approved: true}
  reject:
    type: "tool-{{pause.tool}}"
    toolCallId: "{{pause.call_id}}"
    state: approval-responded
    input: "{{pause.arguments}}"
    approval: {id: "{{pause.id}}", approved: false, reason: "{{pause.reason}}"}
  edit:
    type: "tool-{{pause.tool}}"
    toolCallId: "{{pause.call_id}}"
    state: approval-responded
    input: "{{pause.arguments}}"
    approval: {id: "{{pause.id}}", approved: true}
  earlier_call:
    id: "{{pause.call_id}}-call"
    role: assistant
    parts:
      - type: "tool-{{pause.tool}}"
        toolCallId: "{{pause.call_id}}"
        state: output-available
        input: "{{pause.arguments}}"
        output: "{{pause.result}}"
  applies_edits: true
  invoke: {body: {messages: ["{{messages}}", {id: "{{session}}-a{{turn}}", role: assistant, parts: "{{pause.answers}}"}]}}
conversation:
  kind: history
  message: {id: "{{message_id}}", role: "{{role}}", parts: [{type: text, text: "{{content}}"}]}
observe:
  usage:
    input: [$.messageMetadata.totalUsage.inputTokens, $.messageMetadata..inputTokens]
    output: [$.messageMetadata.totalUsage.outputTokens, $.messageMetadata..outputTokens]
    sum: true
  calls:
    path: $
    when: {json_path: $.toolCallId}
    key: $.toolCallId
    id: $.toolCallId
    name: $.toolName
    arguments: $.input
    output: [$.output, $.errorText]
    denied: "$[?@==$.toolCallId && ($.type=='tool-output-denied' || $.type=='tool-input-error')]"
    waiting: "$[?@==$.toolCallId && $.type=='tool-approval-request']"
    optional: true
