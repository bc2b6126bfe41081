"""Asks before it refunds. ADK leaves what a confirmation's payload means to the tool."""

import tools
from google.adk.agents import Agent
from google.adk.tools import FunctionTool, ToolContext


def refund(order_id: int, tool_context: ToolContext) -> str:
    """Pays an order back."""
    return tools.refund((tool_context.tool_confirmation.payload or {}).get("order_id", order_id))


offered = [tools.get_order, FunctionTool(refund, require_confirmation=True)]
root_agent = Agent(name="shop", model="gemini-2.5-flash", tools=offered)
