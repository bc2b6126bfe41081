kind: http
invoke:
  url: ${URL}/invoke
  body: {input: {messages: "{{messages}}"}}
response:
  kind: json
  cumulative: $.output.messages
  also_said:
    - "$.output.messages[*].additional_kwargs.refusal"
    # A tool that returns directly has the last word.
    - "$.output.messages[-1].content"
    - "$.output.intermediate_steps[*][0].log"
    - $.output.structured_response
  ignore:
    - "$.metadata"
    - "$.output['id','type','role','usage_metadata','response_metadata']"
    - "$.output.messages[*]['id','type','role','status','usage_metadata','response_metadata']"
    - "$.output.messages[*].tool_calls[*].type"
    # Thinking, tools' results and the system prompt.
    - "$.output.messages[*].additional_kwargs['reasoning','reasoning_content']"
    - "$.output.messages[?@.type=='tool' || @.type=='system']"
result:
  from: json_path
  path:
    - $.output.output
    - "$.output.messages[?@.type=='ai'].content"
    - $.output.content
    - "$[?@==$.output && search(@, '.')]"
  last: true
error_when:
  - {json_path: "$.output['__error__','__interrupt__']"}
  - {json_path: "$.output[?@==$.output.error && length(@)>0]"}
conversation:
  kind: history
  message: {type: "{{role}}", content: "{{content}}"}
  roles: {user: human, assistant: ai}
observe:
  usage:
    input: ["$.output.messages[*].usage_metadata.input_tokens", $.output.usage_metadata.input_tokens]
    output: ["$.output.messages[*].usage_metadata.output_tokens", $.output.usage_metadata.output_tokens]
    # A step can call a model without adding a message.
    at_least: true
  calls:
    path: ["$.output.messages[*].tool_calls[*]", $.output.intermediate_steps, $.output.tool_calls]
    name: [$.name, "$[0].tool"]
    arguments: [$.args, "$[0].tool_input"]
    output: "$[1]"
    id: $.id
    result: {path: "$.output.messages[?@.type=='tool']", id: $.tool_call_id, output: $.content}
