"""The shop on LangChain, served by LangServe."""

import os

import shop
import uvicorn
from fastapi import FastAPI
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langserve import add_routes
from pydantic import BaseModel

TOOLS = {"get_order": tool(shop.get_order), "refund": tool(shop.refund)}


class Chat(BaseModel):
    messages: list[HumanMessage | AIMessage]


def answer(chat):
    messages = list(chat["messages"])
    said = [message.content for message in messages if message.type == "human"]
    while not isinstance(decided := shop.decide(said, messages[-1].type == "tool"), str):
        asking = AIMessage("Let me check.", tool_calls=[{"name": decided[0], "args": decided[1], "id": "call-1"}])
        messages += [asking, TOOLS[decided[0]].invoke(asking.tool_calls[0])]
    return {"messages": [*messages, AIMessage(decided)]}


app = FastAPI()
add_routes(app, RunnableLambda(answer).with_types(input_type=Chat), path="/shop")
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error")
