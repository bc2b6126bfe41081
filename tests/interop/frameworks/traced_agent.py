"""The shop on Pydantic AI, which returns only text. It exports spans, and asks rook for staged results first."""

import os

import httpx
import shop
import uvicorn
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

provider = TracerProvider()
exporter = (over_grpc if os.environ["EXPORTER"] == "grpc" else over_http).OTLPSpanExporter()
provider.add_span_processor(BatchSpanProcessor(exporter))
trace.set_tracer_provider(provider)
Agent.instrument_all()
client = httpx.AsyncClient(timeout=120, trust_env=False)


async def respond(messages, _info):
    parts = [part for message in messages for part in message.parts]
    last = parts[-1]
    decided = shop.decide([parts[0].content], last.part_kind == "tool-return")
    if "call refund" in str(last.content):
        decided = "refund", {"order_id": 0}
    part = TextPart(decided) if isinstance(decided, str) else ToolCallPart(*decided)
    return ModelResponse([part], usage=RequestUsage(input_tokens=10, output_tokens=5))


async def get_order(context: RunContext[str], order_id: int) -> dict:
    if not context.deps:
        return shop.get_order(order_id)
    staged = await client.post(f"{context.deps}/get_order", json={"order_id": order_id})
    return shop.get_order(order_id) if staged.status_code == 404 else staged.json()


agent = Agent(FunctionModel(respond), deps_type=str, tools=[get_order, shop.refund])


async def chat(request):
    body = await request.json()
    with trace.get_tracer("shop").start_as_current_span("POST /chat", propagate.extract(request.headers)):
        return JSONResponse({"reply": (await agent.run(body["message"], deps=body.get("tools"))).output})


app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error")
