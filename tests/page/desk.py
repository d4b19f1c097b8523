"""A helpdesk: groups stand in for its tickets, and a cookie names the organisation."""

from typing import Literal

from pydantic import BaseModel

from sessions_app import api
from sessions_app.tools import tool


def organisation_of(request):
    return request.COOKIES.get("organisation", "acme")


@tool(approval=True, approver="auth.change_group")
def refund(amount: int, note: str = "") -> str:
    """Refund an amount."""
    return f"Refunded {amount}."


@tool(approval=True)
def close() -> str:
    """Close the ticket."""
    return "Closed."


class Helpdesk(api.Assistant):
    greeting = "How can <b>we</b> help?"
    sample_prompts = ["Sum this ticket up"]
    models = ["scripted", "quick"]
    tools = [refund, close]

    def get_subject(self, request, data):
        from django.contrib.auth.models import Group

        return Group.objects.get(pk=data["ticket"])

    def can(self, user, action, conversation):
        if conversation.title.startswith("sealed"):
            return False
        shared = action == "read" and not conversation.title.startswith("private")
        return (shared and user.username != "admin") or super().can(user, action, conversation)


class Writer(api.Assistant):
    greeting = "What shall we write?"
    models = ["quick"]


class Parcel(BaseModel):
    address: str
    weight: float
    count: int = 1
    fragile: bool
    speed: Literal["slow", "fast"]
    note: str | None = None
    labels: list[str] = []


class Returns(api.Assistant):
    async def answer(self, run):
        parcel = await run.ask("Describe the <i>parcel</i>.", Parcel)
        await run.say(f"{parcel!r}")


class Nightly(api.Assistant):
    public = False
