"""A writer and its readers in the test's own process, on the test database."""

from datetime import timedelta
from uuid import uuid4

from django.db.models import F

from sessions_app.models import Worker
from sessions_app.runtime.follow import Tails
from sessions_app.runtime.tasks import forever, spawn
from sessions_app.store import db, leases, log
from sessions_app.store.access import Caller
from sessions_app.store.create import Holder, create
from sessions_app.store.intake import Ask, prepare
from sessions_app.store.open_log import OpenLog
from sessions_app.store.writer import Writer


def new_worker():
    leases.register(worker_id := uuid4(), "a worker")
    return worker_id


def new_claim(worker_id):
    return create(prepare(Ask(caller=Caller(None), prompt="hello")), Holder(worker_id, "a worker")).claim


def fall_silent(worker_id, seconds=60):
    Worker.objects.filter(id=worker_id).update(heartbeat_at=F("heartbeat_at") - timedelta(seconds=seconds))


def stored(session_id):
    return [entry.record for entry in log.entries(session_id)]


class Rig:
    async def start(self):
        self.worker_id = await db.write(new_worker)
        self.tails, self.commits = Tails(), []
        self.writer = Writer(self.on_commit, lambda log: setattr(log, "refused", True), float)
        self._task = spawn(forever(self.writer.run), "writer")
        return self

    def on_commit(self, appends):
        self.commits.append(appends)
        for session, entries, *_ in appends:
            self.tails.publish(session.id, [entry.record for entry in entries])

    async def open_log(self):
        claim = await db.write(new_claim, self.worker_id)
        return OpenLog(self.writer, claim.session, claim.progress)

    async def stored(self, log):
        return await db.read(stored, log.session.id)

    def stop(self):
        self._task.cancel()
