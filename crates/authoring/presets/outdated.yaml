# What earlier versions of the presets wrote into profiles. The first key of `was` marks a profile as one of them.
# `rook profile fix` gives each key that still has its old value the one that the preset has today.
- preset: openai-chat
  flaw: does not read `function_call` or custom tools' calls
  was:
    observe.calls: {path: "$.choices[0].message.tool_calls[*].function", optional: true}
    result.path: ["$.choices[0].message.content", "$.choices[0].message.refusal"]
    error_when: {json_path: $.error}
- preset: openai-chat-stream
  flaw: does not read `function_call` or custom tools' calls
  was:
    observe.calls: {path: "$.choices[0].delta.tool_calls[*]", key: $.index, name: $.function.name, arguments: $.function.arguments, optional: true}
    response.delta_path: ["$.choices[0].delta.content", "$.choices[0].delta.refusal"]
    error_when: {json_path: $.error}
- preset: openai-responses
  flaw: reads only the calls of type `function_call`, and grades a preamble with the answer
  was:
    observe.calls: {path: "$.output[?@.type=='function_call']"}
    result: {from: json_path, path: ["$.output[?@.type=='message'].content[?@.type=='output_text'].text", "$.output[*].content[*].refusal"]}
    error_when: [{json_path: $.error}, {json_path: $.status, in: [failed, cancelled, incomplete]}]
- preset: anthropic
  flaw: does not read the calls of MCP and server tools
  was:
    observe.calls: {path: "$.content[?@.type=='tool_use']", arguments: $.input}
    result: {from: json_path, path: "$.content[?@.type=='text'].text"}
- preset: anthropic-stream
  flaw: does not notice a block of an unknown type, or text that opens a block
  was:
    observe.calls: {path: $, key: $.index, name: $.content_block.name, arguments: $.delta.partial_json}
    response.delta_path: $.delta.text
    response.delta_when: {json_path: $.delta.type, equals: text_delta}
    response.also_said: null
- preset: claude-code
  flaw: does not search the text before a tool call, and counts a denied call as made
  was:
    observe.calls: {path: "$.message.content[?@.type=='tool_use']", arguments: $.input}
    result: {from: json_path, path: $.result}
    response.also_said: null
- preset: langgraph
  flaw: grades a preamble with the answer
  was:
    result: {from: json_path, path: "$.messages[?@.type=='ai' && @.content!=''].content"}
    response.also_said: null
- preset: a2a
  flaw: grades earlier turns' artifacts, and leaves a question out of the answer when there is an artifact
  was:
    result.path:
      - $.result.task.artifacts[*].parts[*].text
      - $.result.artifacts[*].parts[*].text
      - $.result.task.status.message.parts[*].text
      - $.result.status.message.parts[*].text
      - $.result.message.parts[*].text
    response.cumulative: null
    response.also_said: null
