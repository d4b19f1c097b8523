"""What a request's thread asks of a worker. None of it waits for the worker's loop, which may be busy."""

import contextlib
import threading
import time
from functools import partial

from django.db import DEFAULT_DB_ALIAS, IntegrityError, connections, transaction

from ..errors import Overloaded, Unavailable
from ..models import Session
from ..store import db
from ..store.claims import Claim
from ..store.create import Holder, create
from ..store.intake import NewSession
from . import descriptors
from .hints import Topic
from .worker import Worker, running

CHECK_SECONDS = 0.02

_admitting = threading.Lock()


def hint(topic: Topic, changed: object) -> None:
    """Save this process's worker, if it has one, the wait for its next poll."""

    def tell() -> None:
        for worker in running():
            with contextlib.suppress(RuntimeError):  # its loop has closed
                worker.call_soon(partial(worker.hints.tell, topic, changed))

    if _in_transaction():
        transaction.on_commit(tell)
    else:
        tell()


def require_ready(worker: Worker) -> None:
    """Raise `Unavailable` unless the worker holds a lease, means to keep it, and can open connections."""
    if worker.lease.draining:
        raise Unavailable("This server is shutting down. Try again.", "draining")
    deadline = time.monotonic() + db.QUEUE_SECONDS
    while not worker.lease.registered.is_set() and time.monotonic() < deadline:  # it has only just started
        time.sleep(CHECK_SECONDS)
    if not worker.lease.fresh:
        raise Unavailable
    descriptors.require_room_for_answer(len(worker.attempts))


def start(worker: Worker | None, new: NewSession) -> Session:
    """Store a session, and have the worker run it at once if it can."""
    if worker:
        require_ready(worker)
    # In a middleware's transaction, the worker would write to a session that it cannot see yet.
    session, claim = create(new) if not worker or _in_transaction() else _create_for(worker, new)
    if not claim:
        hint("work", session.id)
    hint("owner", session.owner_id)
    return session


def _create_for(worker: Worker, new: NewSession) -> tuple[Session, Claim | None]:
    attempts, claim = worker.attempts, None
    with _admitting:
        if attempts.room <= 0:
            raise Overloaded
        attempts.starting.add(new.ask.id)

    def begin() -> None:
        attempts.starting.discard(new.ask.id)
        if claim:
            attempts.start(claim)

    try:
        session, claim = create(new, Holder(worker.lease.id, worker.lease.name))
    except IntegrityError:  # the lease has just been lost
        raise Unavailable from None
    finally:
        worker.call_soon(begin)
    return session, claim


def _in_transaction() -> bool:
    return bool(connections[DEFAULT_DB_ALIAS].in_atomic_block)
