"""An agent that asks a model, runs the tools that it calls for, and prints only its answer."""

import json
import os
import sys
import urllib.request
from typing import Any

PROMPT = "You help a shop's customers. Look an order up before you speak of it."
ARGUMENTS = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
TOOLS = {"get_order": "shipped", "refund": "paid back 7"}


def ask(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": {"name": name, "parameters": ARGUMENTS}} for name in TOOLS]
    request = urllib.request.Request(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions",
        json.dumps({"model": "gpt-4.1-mini", "messages": messages, "tools": tools}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def answer(message: str) -> str:
    messages: list[Any] = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    while (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": TOOLS[call["function"]["name"]]})
    return str(reply["content"])


print(answer(sys.stdin.read()))
