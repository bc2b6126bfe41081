"""A booking agent with no model behind it. It reports the tools that it calls, and its tokens."""

from typing import Any


def answer(message: str) -> dict[str, Any]:
    if message.startswith("Cancel"):
        code = message.split()[-1].rstrip(".")
        reply = f"Booking {code} is cancelled. Thank you for telling us."
        call = {"name": "cancel_booking", "arguments": {"code": code}}
    else:
        reply = "Your table is booked under code T42. Thank you."
        call = {"name": "book_table", "arguments": {"guests": "2"}}
    return {"reply": reply, "calls": [call], "usage": {"input_tokens": 400, "output_tokens": 30}}
