"""The assistants that the real clients talk to."""

import json
from dataclasses import dataclass

from django.core.files.base import ContentFile
from pydantic_ai import Agent

from sessions_app import api
from sessions_app.tools import tool
from tests.dialects.tools import refund


@dataclass
class Parcel:
    kilos: int


@tool(approval=True, approver="auth.change_user")
async def credit(amount: int) -> str:
    """Give a credit, if a manager agrees."""
    return f"Credited {amount}."


class Returns(api.Assistant):
    async def answer(self, run):
        await run.say("Sorry. ")
        reason = await run.ask("Why?", str)
        parcel = await run.ask("How heavy?", Parcel)
        await run.emit(api.Data("label", "label", {"kilos": parcel.kilos}))
        await run.say(f"{reason}, {parcel.kilos} kg.")
        return {"reason": reason}


class Desk(api.Assistant):
    tools = [credit, refund]


@tool
async def look_up(context: api.ToolContext) -> api.ToolOutput:
    """Give one of each kind of item."""
    context.progress("Looking")
    sources = [api.Source("Returns", "/help/returns", "30 days"), api.Source("A letter")]
    card = api.Card("missing.html", {"total": 2})
    return api.ToolOutput("Found <it>.", sources, card, [ContentFile(b"a,b", "order.csv")])


class Open(api.Assistant):
    """Allows all that a front end may bring, and tells the model its data."""

    tools = [look_up, refund]
    allow_front_end_tools = allow_front_end_instructions = True

    def get_context(self, request, data):
        return data

    def get_instructions(self, run):
        return json.dumps(run.context)


class WithAgent(Open):
    agent = Agent()

    @agent.tool_plain
    def clock() -> str:
        return "Noon"
