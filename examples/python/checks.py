from typing import Any


def is_polite(reply: str) -> dict[str, Any]:
    return {"pass": "thank you" in reply.lower(), "reason": "The reply should thank the guest."}
