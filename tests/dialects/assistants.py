"""The assistants that the real clients talk to."""

from dataclasses import dataclass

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
