"""The `builder` of the manual's recipe. Each node counts its runs in a file, and two wait to be let go."""

import asyncio
from pathlib import Path

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def count(config, node):
    with Path(config["configurable"]["thread_id"]).open("a") as file:
        print(node, file=file)


async def held(state, name):
    while Path(f"{state['messages'][0].text}.{name}").exists():
        await asyncio.sleep(0.01)


async def speak(text, config):
    return {"messages": await GenericFakeChatModel(messages=iter([text])).ainvoke("", config)}


async def greet(state, config):
    count(config, "greet")
    return await speak(f"That makes {len(state['messages'])}. ", config)


async def quick(state, config):
    count(config, "quick")


async def slow(state, config):
    count(config, "slow")
    await held(state, "slow")


async def ask(state, config):
    item, amount = interrupt("Which tea?"), interrupt("How many?", response_schema=int)
    return {"messages": ("user", f"{amount + 1} of {item}")}


async def pack(state, config):
    count(config, "pack")
    said = await speak(f"Packed {state['messages'][-1].text}.", config)
    await held(state, "pack")
    return said


builder = StateGraph(MessagesState)
for node in greet, quick, slow, ask, pack:
    builder.add_node(node)
builder.add_edge(START, "greet").add_edge("greet", "quick").add_edge("greet", "slow")
builder.add_edge(["quick", "slow"], "ask").add_edge("ask", "pack")
