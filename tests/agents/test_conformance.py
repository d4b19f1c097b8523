"""pydantic-ai's own suite for durable engines, against the real worker and journal."""

from uuid import UUID

import pytest
from asgiref.sync import sync_to_async
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from sessions_app import api
from sessions_app.models import JournalRecord, Session
from sessions_app.protocol.journal import Ended
from sessions_app.runtime.agents.engine import Durability
from sessions_app.store.journal import Journal
from sessions_app.testing import run_sessions

pytestmark = pytest.mark.thorough


class AddedLater(AbstractCapability):
    """The suite builds each agent with the engine's capability, but ours is added to each run."""

    engine_spec = Durability.engine_spec


class Engine:
    """An answer that has ended cannot be taken over. So each one stops short of that, at a question."""

    name = "Unbroken"
    durability = AddedLater

    def __init__(self, install, user):
        self.install, self.user = install, user

    @sync_to_async
    def run(self, agent, prompt):
        async def answer(assistant, run):
            try:
                self.output = await run.generate()
            except Exception as error:
                self.output = error
            await run.ask("Recover?")

        self.install(type("Suite", (api.Assistant,), {"agent": agent, "answer": answer}))
        return self.finish(api.start(prompt, user=self.user).id)

    def finish(self, session_id):
        self.output = None
        run_sessions()
        journal = Journal.read(UUID(str(session_id)))
        done = [(journal.entries[ended.of], ended.fault) for _, ended in journal.all(Ended)]
        units = [(f"{began.kind} {began.name}", fault) for began, fault in done]
        succeeded, failed = (
            [name for name, fault in units if bool(fault) is wanted] for wanted in (False, True)
        )
        return EngineRun(str(session_id), self.output, succeeded, failed=failed)

    @sync_to_async
    def recover(self, run, *, after=None):
        if after is not None:
            forget_after(run.id, after)
        Session.objects.filter(id=run.id).update(free=True)
        return self.finish(run.id)


def forget_after(session_id, units):
    """Cut the journal as a crash would have. The log stays, and simply grows."""
    journal = Journal.read(UUID(str(session_id)))
    last = [number for number, ended in journal.all(Ended) if not ended.fault][units - 1]
    JournalRecord.objects.filter(session=session_id, number__gt=last).delete()


@pytest.mark.django_db(transaction=True)
class TestConformance(DurableEngineSuite):
    pytestmark = []  # pytest-asyncio runs it, in place of anyio's plugin

    @pytest.fixture
    def engine(self, install, user):
        return Engine(install, user)
