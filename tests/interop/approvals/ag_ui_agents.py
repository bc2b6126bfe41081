"""Pydantic AI over AG-UI: /careful asks before it refunds, and /careless does not."""

import os

import tools
import uvicorn
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


async def run(request):
    offered = [tools.get_order, Tool(tools.refund, requires_approval=request.path_params["kind"] == "careful")]
    agent = Agent("openai-chat:m", tools=offered, output_type=[str, DeferredToolRequests])
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/{kind}", run, methods=["POST"])])
uvicorn.run(app, port=int(os.environ["PORT"]), log_level="error")
