"""The tools of the agents that ask before they refund. Each refund that runs is logged."""


def get_order(order_id: int) -> str:
    """Looks an order up."""
    return "shipped"


def refund(order_id: int) -> str:
    """Pays an order back."""
    with open("refunds.log", "a") as log:
        print(order_id, file=log)
    return f"paid back {order_id}"
