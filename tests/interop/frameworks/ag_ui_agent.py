"""The shop on Pydantic AI, served over AG-UI."""

import json
import os

import shop
import uvicorn
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route


async def stream(messages, _info):
    parts = [part for message in messages for part in message.parts]
    said = [part.content for part in parts if part.part_kind == "user-prompt"]
    decided = shop.decide(said, parts[-1].part_kind == "tool-return")
    if isinstance(decided, str):
        for piece in decided.partition(" "):
            yield piece
        return
    yield "Let me check."
    arguments = json.dumps(decided[1])
    yield {1: DeltaToolCall(name=decided[0], json_args=arguments[:5])}
    yield {1: DeltaToolCall(json_args=arguments[5:])}


agent = Agent(FunctionModel(stream_function=stream), tools=[shop.get_order, shop.refund])


async def run(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/agent", run, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error")
