"""The three ways to answer: the tool loop, a host's own code, and a pydantic-ai agent."""

import contextlib
import secrets

import pydantic_ai
from django.contrib.auth.models import Group

from sessions_app import api

from .plan import MODELS, Plan
from .tools import look_up, pay, refund


class Loop(api.Assistant):
    models = MODELS
    tools = [pay, look_up, refund]


class Script(Loop):
    async def answer(self, run):
        number = Plan.of(run.prompt).number
        for name, work in [("reserve", pay), ("read", look_up)]:
            try:
                result = await run.step(name, work, f"{number}/{name}", idempotent=work is look_up)
            except api.Interrupted:
                result = "interrupted"
            await run.say(f"<{name}={result}>")
        await run.say(f"<answer={await run.ask('Which one?', str)}>")
        with contextlib.suppress(api.Interrupted, api.CallFailed):
            await run.call(refund if number % 2 else pay, key=f"{number}/own")
        await run.generate()

    def finished(self, run, snapshot):
        Group.objects.create(name=f"{run.session_id} {secrets.token_hex(4)}")  # any table would do


class Agent(api.Assistant):
    models = MODELS
    agent = pydantic_ai.Agent(
        tools=[
            pay,
            pydantic_ai.Tool(look_up, metadata={"idempotent": True}),
            pydantic_ai.Tool(refund, requires_approval=True),
        ]
    )
