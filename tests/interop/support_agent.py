"""A LangGraph agent with real tools and memory, behind Starlette. Rules stand in for its model."""

import os
import re
import uuid

import uvicorn
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

BOOKINGS = {}


@tool
def find_order(id: int):
    """Looks an order up."""
    return f"Order {id} is {'shipped' if id % 2 else 'packed'}."


@tool
def book_table(user: str):
    """Books a table."""
    code = uuid.uuid4().hex[:6].upper()
    BOOKINGS[code] = user
    return f"Booked for {user}, with code {code}."


@tool
def cancel_booking(code: str):
    """Cancels a booking."""
    return f"Booking {code} of {BOOKINGS.pop(code)} is cancelled."


def model(state, config):
    last = state["messages"][-1]
    if last.type == "tool":
        return {"messages": [AIMessage(last.content)]}
    if order := re.search(r"order (\d+)", last.content):
        call = {"name": "find_order", "args": {"id": int(order[1])}}
    elif code := re.search(r"Cancel (\w+)", last.content):
        call = {"name": "cancel_booking", "args": {"code": code[1]}}
    else:
        call = {"name": "book_table", "args": {"user": config["configurable"]["user"]}}
    return {"messages": [AIMessage("", tool_calls=[{**call, "id": uuid.uuid4().hex}])]}


builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([find_order, book_table, cancel_booking]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile(checkpointer=InMemorySaver())


async def chat(request):
    body = await request.json()
    config = {"configurable": {"thread_id": body["session"], "user": body["user"]}}
    messages = (await graph.ainvoke({"messages": [HumanMessage(body["message"])]}, config))["messages"]
    asked = max(n for n, message in enumerate(messages) if message.type == "human")
    calls = [call for message in messages[asked:] for call in getattr(message, "tool_calls", [])]
    listed = [{"name": call["name"], "arguments": call["args"]} for call in calls]
    return JSONResponse({"reply": messages[-1].content, "tool_calls": listed})


uvicorn.run(Starlette(routes=[Route("/chat", chat, methods=["POST"])]), host="127.0.0.1", port=int(os.environ["PORT"]))
