"""A LangGraph support agent. Its model is CHAT_MODEL, or else a script."""

import os
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def track_order(order: int) -> str:
    """Say where an order is."""
    if order % 4 == 0:
        raise TimeoutError("The carrier did not answer in 10 s")
    return f"Order {order} is on its way, and arrives on Friday."


@tool
def refund_order(order: int) -> str:
    """Refund an order."""
    # The bug that there is to find.
    if order % 3:
        raise ValueError(f"Order {order} was paid by gift card, which has no refund route")
    return f"Order {order} is refunded."


class ScriptedModel(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage("I cannot find that order." if last.status == "error" else last.content)
        elif order := re.search(r"\d+", last.content):
            name = "refund_order" if "refund" in last.content else "track_order"
            reply = AIMessage("", tool_calls=[{"id": last.id, "name": name, "args": {"order": int(order[0])}}])
        else:
            reply = AIMessage("Is there anything else that I can do?")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def build():
    tools = [track_order, refund_order]
    if name := os.environ.get("CHAT_MODEL"):
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model=name).bind_tools(tools)
    else:
        model = ScriptedModel()
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver(), name="support_agent")
