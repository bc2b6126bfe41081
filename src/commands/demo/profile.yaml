# How rook reaches the sample agent. Most turns are answered at once; a slow one gives a job to poll.
kind: http
mode: async
timeout_seconds: 20
public_env: [DEMO_AGENT_URL]
invoke:
  url: ${DEMO_AGENT_URL}/chat
  body:
    message: "{{goal}}"
    session_id: "{{session}}"
    folder: "{{workdir}}"
    tools: "{{tools_url}}"
poll:
  invoke:
    url: ${DEMO_AGENT_URL}/jobs/{{handle}}
  handle_path: $.job_id
  interval_seconds: 0.2
  ready_when: {json_path: $.status, equals: done}
  max_attempts: 50
result: {from: json_path, path: $.reply}
conversation: {kind: session}
observe:
  usage: true
  calls: {path: "$.tool_calls[*]"}
  filesystem: ["{{workdir}}"]
verified: true
