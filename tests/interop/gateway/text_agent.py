"""A shop on the framework that its argument names. It returns only text, and knows nothing of rook."""

import collections
import datetime
import os
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

PROMPT = f"{os.environ['PROMPT']} It is {datetime.datetime.now().astimezone():%A, %B %d, %Y %H:%M:%S}."
histories = collections.defaultdict(list)


def get_order(order_id: int) -> str:
    """Looks an order up."""
    return os.environ["STATE"]


def refund(order_id: int) -> str:
    """Pays an order back."""
    with open("refunds.log", "a") as log:
        print(order_id, file=log)
    return f"paid back {order_id}"


def openai_agents():
    import agents
    import pydantic

    class Finding(pydantic.BaseModel):
        is_abuse: bool

    def guardrail(name):
        checker = agents.Agent(name=name, instructions=f"Check for {name}.", output_type=Finding)

        async def check(_context, _agent, given):
            found = (await agents.Runner.run(checker, given)).final_output
            return agents.GuardrailFunctionOutput(found, found.is_abuse)

        return agents.input_guardrail(check)

    tools = [agents.function_tool(get_order), agents.function_tool(refund)]
    orders = agents.Agent(name="Orders", instructions=PROMPT, tools=tools)
    guardrails = [guardrail("abuse"), guardrail("relevance")]
    triage = agents.Agent(name="Triage", instructions="Hand over.", handoffs=[orders], input_guardrails=guardrails)

    async def answer(message, session):
        try:
            result = await agents.Runner.run(triage, [*histories[session], {"role": "user", "content": message}])
        except agents.InputGuardrailTripwireTriggered:
            return "I cannot help with that."
        histories[session] = result.to_input_list()
        return result.final_output

    return answer


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    model = ChatOpenAI(model="m", streaming=True)
    graph = create_agent(model, [get_order, refund], system_prompt=PROMPT, checkpointer=InMemorySaver())

    async def answer(message, session):
        state = await graph.ainvoke({"messages": [message]}, {"configurable": {"thread_id": session}})
        return state["messages"][-1].text

    return answer


def pydantic_ai():
    from pydantic_ai import Agent

    agent = Agent("openai-responses:m", instructions=PROMPT, tools=[get_order, refund])

    async def answer(message, session):
        result = await agent.run(message, message_history=histories[session])
        histories[session] = result.all_messages()
        return result.output

    return answer


def adk():
    from google.adk.agents import Agent
    from google.adk.runners import InMemoryRunner

    runner = InMemoryRunner(Agent(name="shop", model="gemini-2.5-flash", instruction=PROMPT, tools=[get_order, refund]))

    async def answer(message, session):
        events = await runner.run_debug(message, session_id=session, quiet=True)
        return events[-1].content.parts[0].text

    return answer


def anthropic():
    from anthropic import AsyncAnthropic

    client = AsyncAnthropic()
    tools = {"get_order": get_order, "refund": refund}
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
    offered = [{"name": name, "input_schema": schema} for name in tools]

    async def answer(content, session):
        history = histories[session]
        history.append({"role": "user", "content": content})
        asking = client.messages.stream(model="m", max_tokens=99, system=PROMPT, tools=offered, messages=history)
        async with asking as stream:
            block = (await stream.get_final_message()).content[0]
        history.append({"role": "assistant", "content": [block]})
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": tools[block.name](**block.input)}
        return await answer([result], session)

    return answer


answer = globals()[sys.argv[1]]()


async def chat(request):
    body = await request.json()
    try:
        return JSONResponse({"reply": await answer(body["message"], body["session"])})
    except Exception:  # noqa: BLE001 - uvicorn would close a connection that another conversation may just have taken
        return PlainTextResponse("Internal Server Error", 500)


app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
uvicorn.run(app, port=int(os.environ["PORT"]), log_level="error", timeout_keep_alive=600)
