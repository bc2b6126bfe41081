kind: http
mode: async
invoke:
  url: ${URL}
  headers: {A2A-Version: "1.0"}
  body:
    jsonrpc: "2.0"
    id: "{{session}}-{{turn}}"
    method: SendMessage
    params:
      message: {messageId: "{{session}}-{{turn}}", role: ROLE_USER, parts: [{text: "{{goal}}"}]}
poll:
  invoke:
    url: ${URL}
    headers: {A2A-Version: "1.0"}
    body: {jsonrpc: "2.0", id: "{{session}}-poll", method: GetTask, params: {id: "{{handle}}"}}
  handle_path: $.result.task.id
  interval_seconds: 0.5
  ready_when:
    json_path: [$.result.task.status.state, $.result.status.state]
    in: [TASK_STATE_COMPLETED, TASK_STATE_INPUT_REQUIRED, TASK_STATE_REJECTED]
  failed_when:
    json_path: [$.result.task.status.state, $.result.status.state]
    in: [TASK_STATE_FAILED, TASK_STATE_CANCELED, TASK_STATE_AUTH_REQUIRED]
response:
  cumulative: [$.result.task.artifacts, $.result.artifacts]
  also_said:
    - "$..history[?@.role=='ROLE_AGENT'].parts[*]['text','data']"
    - "$..history[?@.role=='ROLE_AGENT'].parts[*].raw"
    - "$..artifacts[*].parts[*].raw"
    - "$..message.parts[*].raw"
    - "$..artifacts[*].parts[*].data"
    - "$..message.parts[*].data"
  ignore:
    - "$['jsonrpc','id']"
    - "$.result..['id','taskId','contextId','messageId','artifactId','role','state','timestamp','mediaType']"
result:
  from: json_path
  path:
    - "$.result[?@.status.state=='TASK_STATE_INPUT_REQUIRED' || @.status.state=='TASK_STATE_REJECTED']['artifacts','status']..[?@.parts[*].text].parts"
    - "$[?@.status.state=='TASK_STATE_INPUT_REQUIRED' || @.status.state=='TASK_STATE_REJECTED']['artifacts','status']..[?@.parts[*].text].parts"
    - $.result.task.artifacts[?@.parts[*].text].parts
    - $.result.artifacts[?@.parts[*].text].parts
    - $.result.task.status.message.parts[*].text
    - $.result.status.message.parts[*].text
    - $.result.message.parts[*].text
    - $.result.task.artifacts[*].parts[*].data
    - $.result.artifacts[*].parts[*].data
    - $.result.task.status.message.parts[*].data
    - $.result.status.message.parts[*].data
    - $.result.message.parts[*].data
error_when: {json_path: $.error}
conversation:
  kind: field
  id_path: [$.result.task.contextId, $.result.message.contextId, $.result.contextId]
  send_as: body.params.message.contextId
  carry:
    - path: [$.result.task.id, $.result.id]
      send_as: body.params.message.taskId
      when: {json_path: [$.result.task.status.state, $.result.status.state], equals: TASK_STATE_INPUT_REQUIRED}
