"""Refunds without asking."""

import tools
from google.adk.agents import Agent

root_agent = Agent(name="shop", model="gemini-2.5-flash", tools=[tools.get_order, tools.refund])
