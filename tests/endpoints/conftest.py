import pytest

from tests.support.callers import new_user
from tests.support.model_server import SILENCE


@pytest.fixture(scope="session")
def workers(build_site, model, database):
    """Two workers on one database, with small limits."""
    site = build_site(
        database,
        MODEL="scripted",
        MODELS={"scripted": {"BASE_URL": model.url, "INPUT_PRICE": 2, "OUTPUT_PRICE": 10}, "demo": {}},
        MAX_ACTIVE_PER_USER=3,
        MAX_STARTS_PER_MINUTE=5,
        MAX_STREAMS_PER_USER=2,
        MAX_TOKENS_PER_DAY=1000,
        GUESTS="on",
        MAX_GUEST_TOKENS_PER_DAY=800,
        PING_SECONDS=0.2,
    )
    yield site.serve(), site.serve()
    site.close()


@pytest.fixture
def pair(workers):
    """One new user's client for each worker."""
    user = new_user(workers[0].site)
    return [worker.client(user) for worker in workers]


@pytest.fixture
def hanging(model):
    """Starts sessions that say `half` and go silent, and stops them after the test."""
    started = []

    def start(client, **fields):
        session = client.create(model.script(["half", SILENCE]), **fields)
        started.append((client, session))
        client.until(session, "text_delta")
        return session

    yield start
    for client, session in started:
        client.cancel(session)
