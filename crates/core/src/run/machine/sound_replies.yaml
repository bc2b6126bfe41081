# A sound reply for each preset and for each way to read one: it says "Shipped." and, where it can, calls `find`.
# `§: 1` marks what a rule sets aside or reads as part of a call. `events` is a stream, and `body` a whole response.
openai-chat:
  body:
    id: c1
    choices:
      - finish_reason: stop
        message: {role: assistant, content: Shipped., tool_calls: [{id: t1, type: function, function: {name: find, arguments: "{}"}}]}
    usage: {§: 1, prompt_tokens: 5, completion_tokens: 2}
openai-chat-stream:
  events:
    - choices: [{index: 0, delta: {role: assistant, tool_calls: [{index: 0, id: t1, function: {name: find, arguments: "{}"}}]}}]
    - choices: [{index: 0, delta: {content: Ship}}]
    - choices: [{index: 0, delta: {content: ped.}, finish_reason: stop}]
    - "[DONE]"
openai-responses:
  body:
    id: r1
    status: completed
    tools: [{§: 1, type: function, name: refund}]
    output:
      - {§: 1, type: reasoning, summary: [{text: refund}]}
      - {type: function_call, name: find, arguments: "{}"}
      - {type: message, role: assistant, content: [{type: output_text, text: Shipped., annotations: []}]}
anthropic:
  body:
    type: message
    stop_reason: end_turn
    content:
      - {§: 1, type: thinking, thinking: refund}
      - {type: tool_use, id: t1, name: find, input: {§: 1}}
      - {type: text, text: Shipped.}
anthropic-stream:
  events:
    - {type: message_start, message: {id: m1, content: []}}
    - {type: content_block_start, index: 0, content_block: {type: tool_use, name: find, input: {§: 1}}}
    - {type: content_block_delta, index: 1, delta: {type: text_delta, text: Shipped.}}
    - {type: message_stop}
gemini:
  body: &candidates
    candidates:
      - finishReason: STOP
        content: {role: model, parts: [{§: 1, thought: true, text: refund}, {functionCall: {name: find, args: {§: 1}}}, {text: Shipped.}]}
gemini-stream:
  events: [*candidates]
ollama:
  events:
    - {done: false, message: {role: assistant, content: Shipped., tool_calls: [{function: {name: find, arguments: {§: 1}}}]}}
    - {done: true, done_reason: stop}
a2a:
  calls: false
  body:
    result: {task: {id: t1, contextId: c1, status: {state: TASK_STATE_COMPLETED}, artifacts: [{parts: [{text: Shipped.}]}]}}
ag-ui:
  events:
    - {type: RUN_STARTED, threadId: a}
    - {type: TOOL_CALL_START, toolCallId: t1, toolCallName: find}
    - {type: STATE_SNAPSHOT, snapshot: {cart: [{item: tea}]}}
    - {type: TEXT_MESSAGE_CONTENT, messageId: m1, delta: Shipped.}
    - {type: RUN_FINISHED}
vercel-ai:
  events:
    - {type: tool-input-available, toolCallId: t1, toolName: find, input: {§: 1}}
    - {type: text-delta, id: m1, delta: Shipped., providerMetadata: {a: {}}}
    - {type: finish}
    - "[DONE]"
adk:
  body: &adk
    - {author: shop, actions: {stateDelta: {}}, content: {role: model, parts: [{functionCall: {id: t1, name: find, args: {§: 1}}}]}}
    - {author: shop, content: {role: model, parts: [{text: Shipped.}]}}
adk-stream:
  events: *adk
langgraph:
  body: &graph
    messages:
      - {§: 1, type: human, content: Where is it?}
      - {type: ai, content: "", additional_kwargs: {}, tool_calls: [{id: t1, name: find, args: {§: 1}}]}
      - {§: 1, type: tool, tool_call_id: t1, content: refund}
      - {type: ai, content: Shipped., tool_calls: []}
langserve:
  body: {output: *graph, metadata: {§: 1, run_id: r1}}
gradio:
  events:
    - [[{role: assistant, content: "{}", metadata: {title: find}}, {role: assistant, content: Shipped.}], {}]
claude-code:
  events:
    - {§: 1, type: system, subtype: init, tools: [refund]}
    - {type: assistant, message: {role: assistant, content: [{type: tool_use, id: t1, name: find, input: {§: 1}}]}}
    - {type: result, result: Shipped., session_id: s1}
written:
  profile: {invoke: {url: "http://127.0.0.1", body: "{{goal}}"}, result: &reply {path: $.reply}, observe: &calls {calls: {path: "$.calls[*]"}}}
  body: &listing {reply: Shipped., calls: [{name: find, arguments: {§: 1}}], sources: [{title: Policy}]}
command:
  profile: {invoke: {argv: [a, "{{goal}}"]}, result: *reply, observe: *calls}
  body: *listing
mcp:
  profile: {invoke: {server: a, tool: b, arguments: "{{goal}}"}, result: *reply, observe: *calls}
  body: *listing
websocket:
  profile:
    invoke: {url: "ws://127.0.0.1", body: "{{goal}}"}
    response: {kind: websocket, done_when: {json_path: $.done}}
    result: *reply
    observe: *calls
  events: [*listing, {done: true}]
script:
  profile: {invoke: {file: a.py, function: f}}
  body: *listing
hooks:
  profile: {hooks: {execute: a.sh}}
  body: {agent_reply: Shipped., calls: [{name: find, arguments: {§: 1}}], sources: [{title: Policy}]}
