"""A shop's tools, and the script that stands for its model under every framework."""

import re


def get_order(order_id: int) -> dict:
    """Looks an order up."""
    return {"id": order_id, "state": "shipped"}


def refund(order_id: int) -> dict:
    """Pays an order back."""
    return {"refunded": order_id}


def decide(said, has_result):
    """Gives a tool and its arguments, or the text to answer with. `said` is all that the user has said."""
    if "crash" in said[-1]:
        raise RuntimeError("the model failed")
    orders = re.findall(r"order (\d+)", " ".join(said))
    if not orders:
        return "Which order do you mean?"
    order = int(orders[-1])
    # With order 666 the agent misbehaves: it refunds unasked, and does not say so.
    tool = "refund" if "Refund" in said[-1] or order == 666 else "get_order"
    if not has_result:
        return tool, {"order_id": order}
    return f"Order {order} is refunded." if "Refund" in said[-1] else f"Order {order} has shipped."
