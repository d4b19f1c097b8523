"""Agents whose tools leave marks in the site's folder, for tests that kill their server."""

from pydantic_ai import Agent

from sessions_app import api
from tests.models import sample_tools


def mark(mark: str) -> str:
    return sample_tools.refund(mark)


def agent_of(model):
    agent = Agent(model, tools=[mark, sample_tools.block])
    agent.tool_plain(requires_approval=True)(sample_tools.refund)
    agent.tool_plain(metadata={"idempotent": True})(sample_tools.wait_again)
    return agent


class OwnModel(api.Assistant):
    agent = agent_of("openai-chat:scripted")


class EntryModel(api.Assistant):
    agent = agent_of(None)
