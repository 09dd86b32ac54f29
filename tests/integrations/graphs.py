"""A LangGraph agent that calls tools."""

from integrations.provider import KEY
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def chat_model(url, model="gpt-4o-mini", **options):
    return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key=KEY, max_retries=0, **options)


def graph_of(model, tools):
    """The model must call a tool at first, and then answers."""
    calling = model.bind_tools(tools, tool_choice="required")

    def think(state):
        return {
            "messages": [
                (model if state["messages"][-1].type == "tool" else calling).invoke(state["messages"])
            ]
        }

    graph = StateGraph(MessagesState).add_node("model", think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile()
