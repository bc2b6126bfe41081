kind: http
invoke:
  url: ${URL}/v1/messages
  headers: {x-api-key: "${ANTHROPIC_API_KEY}", anthropic-version: "2023-06-01"}
  body: {model: "${MODEL}", max_tokens: 4096, messages: "{{messages}}"}
response:
  ignore:
    - "$['id','type','role','model','stop_reason','stop_sequence','usage']"
    - "$.content[*].type"
    # Thinking, the tools on offer, and tools' results.
    - "$.content[?@.type=='thinking' || @.type=='redacted_thinking' || @.type=='mcp_tool_listing' || @.tool_use_id]"
result: {from: json_path, path: $.content}
error_when: {json_path: $.type, equals: error}
conversation: {kind: history}
observe:
  usage: true
  calls:
    path: "$.content[?@.type=='tool_use' || @.type=='server_tool_use' || @.type=='mcp_tool_use']"
    arguments: $.input
    server: $.server_name
    incomplete_when:
      json_path: "$.content[?@.type!='text' && !search(@.type, '_tool_result$')].type"
      not_in: [text, thinking, redacted_thinking, tool_use, server_tool_use, mcp_tool_use, mcp_tool_listing, container_upload, compaction, fallback]
