kind: http
invoke:
  url: ${URL}/v1/responses
  headers: {Authorization: "Bearer ${OPENAI_API_KEY}"}
  body: {model: "${MODEL}", input: "{{goal}}"}
response:
  ignore:
    - "$['id','object','model','status','usage','service_tier','truncation','previous_response_id','reasoning','text']"
    - "$.output[*]['id','call_id','approval_request_id','type','role','status']"
    - "$.output[*].content[*].type"
    # The instructions, the tools on offer, thinking, and tools' results.
    - "$['instructions','tools','tool_choice']"
    - "$.output[?@.type=='mcp_list_tools' || @.type=='reasoning']"
    - "$.output[*]['results','outputs','output']"
result: {from: json_path, path: "$.output[?@.type=='message'].content", last: true}
error_when: [{json_path: $.error}, {json_path: $.status, in: [failed, cancelled, queued, in_progress]}]
approval:
  pause: {path: "$.output[?@.type=='mcp_approval_request']", id: $.id, tool: $.name, arguments: $.arguments}
  approve: {type: mcp_approval_response, approval_request_id: "{{pause.id}}", approve: true}
  reject: {type: mcp_approval_response, approval_request_id: "{{pause.id}}", approve: false, reason: "{{pause.reason}}"}
  invoke: {body: {input: "{{pause.answers}}"}}
conversation: {kind: field, id_path: $.id, send_as: body.previous_response_id}
observe:
  usage: true
  calls:
    path: "$.output[?@.type!='message' && search(@.type, '_call$')]"
    name: [$.name, $.type]
    arguments: [$.arguments, $.input, $.action, $.operation]
    output: [$.output, $.results, $.outputs]
    server: $.server_label
    incomplete_when:
      json_path: "$.output[?@.type!='message' && !search(@.type, '_(call|output)$')].type"
      not_in: [reasoning, mcp_approval_request, mcp_list_tools, compaction, additional_tools, reasoning_deadline, current_time_reminder, configuration_update]
