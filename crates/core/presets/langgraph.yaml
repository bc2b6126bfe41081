kind: http
invoke:
  url: ${URL}/threads/{{session}}/runs/wait
  body:
    assistant_id: ${MODEL}
    if_not_exists: create
    input: {messages: [{role: user, content: "{{goal}}"}]}
response:
  kind: json
  cumulative: $.messages
  also_said:
    - "$.messages[?@.role=='assistant'].content"
    - "$.messages[*].additional_kwargs.refusal"
    - $.structured_response
    - "$.__interrupt__[?!@.value.action_requests].value"
    - "$.__interrupt__[*].value.action_requests[*].description"
    # A tool that returns directly has the last word.
    - "$.messages[-1].content"
  ignore:
    - "$.messages[*]['id','type','role','status','usage_metadata','response_metadata']"
    - "$.messages[*].tool_calls[*].type"
    - "$.__interrupt__[*].id"
    - "$.__interrupt__[*].value.review_configs"
    # Thinking, tools' results and the system prompt.
    - "$.messages[*].additional_kwargs['reasoning','reasoning_content']"
    - "$.messages[?@.type=='tool' || @.type=='system']"
result: {from: json_path, path: "$.messages[?@.type=='ai'].content", last: true}
error_when: {json_path: $.__error__}
approval:
  # A plain `interrupt()`, whose node decides what the answer means.
  pause: {path: "$.__interrupt__[?!@.value.action_requests]", id: $.id}
  approve: true
  reject: false
  edit: "{{pause.arguments}}"
  invoke: {body: {input: null, command: {resume: "{{pause.by_id}}"}}}
  also:
    # LangChain's middleware.
    - pause: {path: "$.__interrupt__[*].value.action_requests[*]", tool: $.name, arguments: [$.args, $.arguments]}
      approve: {type: approve}
      reject: {type: reject, message: "{{pause.reason}}"}
      edit: {type: edit, edited_action: {name: "{{pause.tool}}", args: "{{pause.arguments}}"}}
      applies_edits: true
      invoke: {body: {input: null, command: {resume: {decisions: "{{pause.answers}}"}}}}
conversation: {kind: session}
observe:
  usage:
    input: "$.messages[*].usage_metadata.input_tokens"
    output: "$.messages[*].usage_metadata.output_tokens"
    # A node can call a model without adding a message.
    at_least: true
  calls:
    path: "$.messages[*].tool_calls[*]"
    arguments: $.args
    id: $.id
    result: {path: "$.messages[?@.type=='tool']", id: $.tool_call_id, output: $.content}
