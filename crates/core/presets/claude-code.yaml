kind: command
timeout_seconds: 600
invoke:
  argv: [claude, -p, --output-format, stream-json, --verbose]
  stdin: "{{goal}}"
response:
  kind: ndjson
  done_when: {json_path: $.type, equals: result}
  also_said: "$[?@.role=='assistant'].content"
  ignore:
    - "$['type','subtype','uuid','session_id','parent_tool_use_id','stop_reason','usage','modelUsage','permission_denials']"
    - "$.message['id','type','role','model','stop_reason','stop_sequence','usage']"
    - "$.message.content[*].type"
    # The tools on offer, thinking, and tools' results.
    - "$[?$.subtype=='init']"
    - "$.message.content[?@.type=='thinking' || @.type=='redacted_thinking' || @.type=='mcp_tool_listing' || @.tool_use_id]"
    - "$.tool_use_result"
result: {from: json_path, path: $.result, last: true}
error_when: {json_path: $.is_error}
conversation:
  kind: flag
  id_path: $.session_id
  resume_argv: [claude, -p, --output-format, stream-json, --verbose, --resume, "{{conversation}}"]
observe:
  usage: true
  calls:
    path: "$.message.content[?@.type=='tool_use' || @.type=='server_tool_use' || @.type=='mcp_tool_use']"
    arguments: $.input
    id: $.id
    denied: "$.permission_denials[*].tool_use_id"
    incomplete_when:
      json_path: "$[?@.role=='assistant'].content[?@.type!='text' && !search(@.type, '_tool_result$')].type"
      not_in: [text, thinking, redacted_thinking, tool_use, server_tool_use, mcp_tool_use, mcp_tool_listing, container_upload, compaction, fallback]
