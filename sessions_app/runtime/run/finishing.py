"""The assistant's `finished` hook, whose writes happen exactly once.

An ended session stays held until the hook has run. Letting go of it is part of the hook's own
transaction, so after a crash either both are committed, or another worker claims it and tries again.
"""

import asyncio
import inspect
import logging
from typing import TYPE_CHECKING

from asgiref.sync import async_to_sync

from ...errors import Unavailable
from ...models import Session
from ...store import claims, db, gate, log, outages
from ...store.leases import LeaseLost
from ...store.transactions import hosts_transaction
from ...tools.outcome import described

if TYPE_CHECKING:
    from .run import Run

logger = logging.getLogger(__name__)

TRIES = 5  # that meet an outage or a deadlock, each after the database has answered again


async def finish(run: Run) -> None:
    """Call the hook, and let go of the session. A hook that raises is logged, and its writes undone."""
    session = run.operations.log.session
    for tried in range(TRIES):
        try:
            await run.load()
            async with run.host.active():
                if await run.has_subject():
                    await run.host.call(_once, run, session, bool(tried))
                    return
            break
        except LeaseLost:
            raise
        except Exception as error:
            if tried + 1 == TRIES or not (isinstance(error, Unavailable) or outages.is_outage(error)):
                logger.error("session=%s `finished` failed with %s", session.id, described(error))
                break
        await asyncio.sleep(db.RETRY_SECONDS * 2**tried)
        await db.read_patiently(gate.state, session.id, None)
    await let_go(session)


async def let_go(session: Session) -> None:
    while True:
        try:
            return await db.write(claims.release, session)
        except Unavailable:
            await asyncio.sleep(db.RETRY_SECONDS)


def _once(run: Run, session: Session, again: bool) -> None:
    hook = run.assistant.finished
    with hosts_transaction(lock_at_once=again):
        claims.require_held(session)  # an earlier try may have committed without our hearing of it
        (async_to_sync(hook) if inspect.iscoroutinefunction(hook) else hook)(run, log.snapshot(session))
        claims.release(session)
