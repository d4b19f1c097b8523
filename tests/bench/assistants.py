from pydantic_ai import Agent

from sessions_app import api


async def lookup(key: str) -> str:
    """Look a key up."""
    return key * 250


class ToolLoop(api.Assistant):
    tools = [api.tool(lookup)]


class EntryAgent(api.Assistant):
    agent = Agent(tools=[lookup])


class OwnAgent(api.Assistant):
    agent = Agent("openai-chat:paced", tools=[lookup])
