"""A LangGraph graph that counts its turns and calls one tool in each."""

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph


def answer(state):
    said, turn = state["messages"][-1].content, sum(message.type == "human" for message in state["messages"])
    if said == "fail":
        raise ValueError("no such booking")
    if said == "silent":
        return {}
    call = AIMessage("", tool_calls=[{"name": "count", "args": {"turn": turn}, "id": f"c{turn}"}])
    reply = AIMessage(f"turn {turn}", usage_metadata={"input_tokens": 3, "output_tokens": 4, "total_tokens": 7})
    return {"messages": [call, ToolMessage("done", tool_call_id=f"c{turn}"), reply]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
