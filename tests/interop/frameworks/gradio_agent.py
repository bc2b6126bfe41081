"""The shop as a Gradio ChatInterface, which shows each call as a message with a title."""

import json
import os

import gradio
import shop


def chat(message, history):
    said = [item["content"] for item in history if item["role"] == "user"] + [message]
    shown = []
    while not isinstance(decided := shop.decide(said, bool(shown)), str):
        shown.append(gradio.ChatMessage(json.dumps(decided[1]), metadata={"title": decided[0]}))
        yield shown
    yield [*shown, gradio.ChatMessage(decided[:5])]
    yield [*shown, gradio.ChatMessage(decided)]


interface = gradio.ChatInterface(chat, analytics_enabled=False, concurrency_limit=8)
interface.launch(server_name="127.0.0.1", server_port=int(os.environ["PORT"]), quiet=True)
