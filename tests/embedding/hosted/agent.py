"""The `agent` of from_agent.py. OPENAI_BASE_URL points it at the test's model server."""

from pydantic_ai import Agent

agent = Agent("openai-chat:scripted")


@agent.tool_plain
def stock(item: str) -> int:
    """How many are in stock."""
    return len(item)
