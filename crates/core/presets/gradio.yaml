kind: http
mode: async
invoke:
  url: ${URL}/gradio_api/call/${MODEL}
  body: {data: ["{{goal}}"], session_hash: "{{session}}"}
poll:
  invoke: {url: "${URL}/gradio_api/call/${MODEL}/{{handle}}"}
  fetch: {url: "${URL}/gradio_api/call/${MODEL}/{{handle}}"}
  handle_path: $.event_id
  ready_when: {json_path: $.event_id}
response:
  kind: sse
  done_when: {event: complete}
  also_said: ["$[0][?@.metadata.title].content", "$[0][?search(@, '.')]", "$[?search(@, '.')]"]
  ignore:
    - "$[0][*].role"
    - "$[0][*].metadata['id','parent_id','status']"
result:
  from: json_path
  path:
    - "$[0][?@.content && @.role!='user' && !@.metadata.title].content"
    - "$[?@==$[0] && !@.metadata.title].content"
    - "$[?@==$[0] && search(@, '.')]"
  last: true
conversation: {kind: session}
observe:
  calls:
    path: "$[0][?@.metadata.title]"
    when: {event: complete}
    name: $.metadata.title
    arguments: $.content
