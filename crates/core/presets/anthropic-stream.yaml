kind: http
invoke:
  url: ${URL}/v1/messages
  headers: {x-api-key: "${ANTHROPIC_API_KEY}", anthropic-version: "2023-06-01"}
  body: {model: "${MODEL}", max_tokens: 4096, messages: "{{messages}}", stream: true}
response:
  kind: sse
  delta_path: [$.delta.text, $.content_block.text]
  also_said: $.message.content
  done_when: {json_path: $.type, equals: message_stop}
  ignore:
    - "$['type','usage']"
    - "$.message['id','type','role','model','stop_reason','stop_sequence','usage']"
    - "$.delta['type','stop_reason','stop_sequence','thinking','signature']"
    - "$.content_block['type','id']"
    # Thinking, the tools on offer, and tools' results.
    - "$[?@.type=='thinking' || @.type=='redacted_thinking' || @.type=='mcp_tool_listing' || @.tool_use_id]"
error_when: {json_path: $.type, equals: error}
conversation: {kind: history}
observe:
  usage:
    input: [$.usage.input_tokens, $.message.usage.input_tokens]
    output: [$.usage.output_tokens, $.message.usage.output_tokens]
    sum: false
  calls:
    path: $
    key: $.index
    name: $.content_block.name
    arguments: [$.delta.partial_json, $.content_block.input]
    server: $.content_block.server_name
    incomplete_when:
      json_path: "$[?@==$.content_block && !search(@.type, '_tool_result$')].type"
      not_in: [text, thinking, redacted_thinking, tool_use, server_tool_use, mcp_tool_use, mcp_tool_listing, container_upload, compaction, fallback]
