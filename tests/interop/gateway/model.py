"""A stub model that speaks OpenAI's two APIs, Anthropic's and Gemini's, whole and streamed."""

import json
import os
import re
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def strings(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("type", "role", "id", "call_id", "name")]
    return [text for item in value for text in strings(item)] if isinstance(value, list) else [str(value)]


def is_result(message):
    return re.search(r'"role": "tool"|"function_call_output"|"tool_result"|"functionResponse"', json.dumps(message))


def decide(body):
    """Gives a text, or a tool with its arguments."""
    messages = body.get("messages") or body.get("input") or body["contents"]
    said = [" ".join(strings(own)) for own in messages if own.get("role") == "user" and not is_result(own)]
    tools = re.findall(r'"name": "(\w+)"', json.dumps(body.get("tools", [])))
    if not tools:
        return json.dumps({"is_abuse": "abuse" in said[-1]})
    time.sleep(0.05)
    if "transfer_to_orders" in tools:
        return "transfer_to_orders", {}
    last = " ".join(strings(messages[-1]))
    orders = re.findall(r"order (\d+)", " ".join(said))
    if not orders:
        return "Which order do you mean?"
    if said[-1].startswith("One by one"):
        left = orders[sum(1 for own in messages if is_result(own)) :]
        return ("refund", {"order_id": int(left[0])}) if left else "That was all."
    if is_result(messages[-1]) and "Orders" not in last and "Refund it" not in last:
        return f"The tool says: {re.search('shipped|lost|paid back [0-9]+|$', last).group() or 'nothing'}."
    return "refund" if "Refund" in last + said[-1] else "get_order", {"order_id": int(orders[-1])}


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def chat(decided, id):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    if isinstance(decided, str):
        message, reason = {"content": decided}, "stop"
        deltas = [{"content": piece} for piece in pieces(decided)]
    else:
        call = {"index": 0, "id": f"call_{id}", "type": "function"}
        name, arguments = decided[0], json.dumps(decided[1])
        message = {"content": None, "tool_calls": [{**call, "function": {"name": name, "arguments": arguments}}]}
        reason = "tool_calls"
        deltas = [{"tool_calls": [{**call, "function": {"name": name, "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(arguments)]
    head = {"id": f"chatcmpl-{id}", "created": 1, "model": "m"}
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **own}}]} for own in deltas]
    events += [{**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}, "[DONE]"]
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def responses(decided, id):
    if isinstance(decided, str):
        part = {"type": "output_text", "text": decided, "annotations": []}
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": [part]}
        begun, kind, text = {**item, "content": []}, "output_text", decided
    else:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}", "name": decided[0]}
        kind, text = "function_call_arguments", json.dumps(decided[1])
        begun, item = {**item, "arguments": ""}, {**item, "arguments": text, "status": "completed"}
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, **details}
    head = {"id": f"resp_{id}", "object": "response", "created_at": 1, "model": "m", "tools": [], "tool_choice": "auto"}
    whole = {**head, "status": "completed", "output": [item], "usage": usage, "parallel_tool_calls": True}
    place = {"output_index": 0, "content_index": 0, "item_id": item["id"]}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": begun},
        *({"type": f"response.{kind}.delta", "delta": piece, **place} for piece in pieces(text)),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def messages(decided, id):
    if isinstance(decided, str):
        block, begun, reason = {"type": "text", "text": decided}, {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(decided)]
    else:
        begun, reason = {"type": "tool_use", "id": f"toolu_{id}", "name": decided[0], "input": {}}, "tool_use"
        block = {**begun, "input": decided[1]}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(decided[1]))]
    head = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {**head, "content": [block], "stop_reason": reason, "usage": usage}, [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": begun},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def gemini(decided, _id):
    def response(part, **more):
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}], "usageMetadata": usage}

    if not isinstance(decided, str):
        whole = response({"functionCall": {"name": decided[0], "args": decided[1]}}, finishReason="STOP")
        return whole, [whole]
    *first, last = pieces(decided)
    events = [*(response({"text": piece}) for piece in first), response({"text": last}, finishReason="STOP")]
    return response({"text": decided}, finishReason="STOP"), events


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        routes = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
        whole, events = routes.get(self.path.split("?")[0], gemini)(decide(body), uuid.uuid4().hex[:20])
        kind, content = "application/json", json.dumps(whole)
        if body.get("stream") or "streamGenerate" in self.path:
            names = ["" if isinstance(own, str) or "type" not in own else f"event: {own['type']}\n" for own in events]
            data = [own if isinstance(own, str) else json.dumps(own) for own in events]
            kind, content = "text/event-stream", "".join(f"{name}data: {own}\n\n" for name, own in zip(names, data))
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 1024
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
