kind: command
timeout_seconds: 600
invoke:
  argv: [claude, -p, --output-format, stream-json, --verbose]
  stdin: "{{goal}}"
response:
  kind: ndjson
  done_when: {json_path: $.type, equals: result}
result: {from: json_path, path: $.result}
error_when: {json_path: $.is_error}
conversation:
  kind: flag
  id_path: $.session_id
  resume_argv: [claude, -p, --output-format, stream-json, --verbose, --resume, "{{conversation}}"]
observe:
  usage: true
  calls: {path: "$.message.content[?@.type=='tool_use']", arguments: $.input}
