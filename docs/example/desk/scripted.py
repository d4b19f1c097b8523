"""A provider that follows a script, so that the example needs no key or network."""

import asyncio
import json
import re

from sessions_app.protocol.events import TextDelta
from sessions_app.providers.base import Finish, Prefill, ToolCall

SECONDS_A_WORD = 0.06
CATEGORIES = {"billing": "charged|invoice", "delivery": "parcel", "account": "password"}


class Scripted:
    def __init__(self, model):
        pass

    async def stream(self, request):
        text, call = _reply(request)
        for word in re.findall(r"\s*\S+", text):
            await asyncio.sleep(SECONDS_A_WORD)
            yield TextDelta(word)
        if call:
            yield call
        yield Finish("stop")

    async def prefill(self):
        """Asked to go on after a crash, it says its whole reply again."""
        return Prefill.ECHOES

    async def close(self):
        pass


def _reply(request):
    """What to say, and the tool to call."""
    turn = request.turns[-1]
    prompt = turn.prompt.lower()
    if request.output_schema:
        category = next((name for name, words in CATEGORIES.items() if re.search(words, prompt)), "fault")
        return json.dumps({"category": category, "urgent": "today" in prompt}), None
    if turn.steps and turn.steps[-1].calls:
        return _report(turn.steps[-1].calls[0]), None
    if amount := re.search(r"refund\D*(\d+(?:\.\d+)?)", prompt):
        return "I will ask for that refund.", ToolCall("refund", json.dumps({"amount": float(amount[1])}))
    if re.search(r"\border\b", prompt):
        return "Here it is.", ToolCall("show_order", "{}")
    summary = re.search("Ticket: (.*)", request.instructions)[1]
    return "Let me look that up.", ToolCall("search_articles", json.dumps({"query": summary}))


def _report(call):
    if call.status != "ok":
        return f"That did not go through. {call.output}"
    if call.name == "refund":
        return f"{call.output} The customer will have the money within three working days."
    if call.name == "show_order":
        return call.output
    sources = re.findall(r"^(\[\d+\]) (.*?) \(/.*?\): (.*)", call.output, re.MULTILINE)
    found = [f"**{title}** {number}: {body}" for number, title, body in sources]
    return "\n\n".join(["Here is what our articles say.", *found]) if found else "No article covers this."
