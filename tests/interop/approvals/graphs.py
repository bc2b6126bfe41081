"""Three graphs for `langgraph dev`: one with LangChain's middleware, one with `interrupt()`, and one that never asks."""

import tools
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt


def refund(order_id: int) -> str:
    """Pays an order back, if a person agrees."""
    answer = interrupt({"tool": "refund", "args": {"order_id": order_id}})
    if not answer:
        return "The refund was declined."
    return tools.refund(answer["order_id"] if isinstance(answer, dict) else order_id)


both = [tools.get_order, tools.refund]
careful = create_agent("openai:m", both, middleware=[HumanInTheLoopMiddleware({"refund": True})])
interrupting = create_agent("openai:m", [tools.get_order, refund])
careless = create_agent("openai:m", both)
