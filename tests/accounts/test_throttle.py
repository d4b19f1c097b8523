"""Failed sign-ins, with two workers behind a proxy."""

import itertools

import pytest

from tests.support.callers import at_once, statuses
from tests.support.client import Client
from tests.support.seed import PASSWORD

_addresses = (f"192.0.2.{n}" for n in itertools.count(1))  # these appear only in a header


@pytest.fixture(scope="module")
def workers(build_site, database):
    site = build_site(database)
    yield site.serve("--proxy-headers"), site.serve("--proxy-headers")
    site.close()


def browser(server, address=None):
    client = Client(server.url)
    client.headers["X-Forwarded-For"] = address or next(_addresses)
    client.get("/accounts/login/")
    return client


def attempt(client, name, password="", path="/accounts/login/"):
    # An empty password fails without the cost of a hash.
    form = {"username": name, "password": password, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    return client.post(path, data=form)


def test_five_guesses_hold_across_workers_pages_spellings_and_races(workers):
    address = next(_addresses)
    guesses = itertools.product(
        workers, ["admin", " admin ", "ａdmin"], ["/accounts/login/", "/admin/login/"]
    )
    prepared = [(browser(worker, address), name, "", path) for worker, name, path in guesses]
    assert statuses(at_once(lambda guess: attempt(*guess), prepared)) == [200] * 5 + [429] * 7
    guesser = prepared[0][0]
    reply = attempt(guesser, "admin", PASSWORD, "/admin/login/")
    assert "Too many failed sign-ins. Try again in 15 minutes." in reply.text
    assert 800 < int(reply.headers["Retry-After"]) <= 900
    assert guesser.get("/conversations").status_code == 401

    assert attempt(guesser, "bob").status_code == 200
    assert attempt(browser(workers[1]), "admin", PASSWORD, "/admin/login/").status_code == 302
    workers[0].site.sql("UPDATE accounts_signinattempt SET expires_at = '2020-01-01 00:00:00'")
    assert attempt(guesser, "admin", PASSWORD).status_code == 302


def test_a_stranger_on_the_same_address_cannot_lock_a_known_browser_out(workers):
    address = next(_addresses)
    known, stranger = browser(workers[0], address), browser(workers[1], address)
    assert [attempt(known, "alice", password).status_code for password in ("wrong", PASSWORD)] == [200, 302]
    names = ["alice"] * 5 + [f"name\0{n}" for n in range(25)]
    assert {attempt(stranger, name).status_code for name in names} == {200}
    assert attempt(stranger, "bob", PASSWORD).status_code == 429
    assert attempt(known, "bob", PASSWORD).status_code == 429, "it is known for one account only"
    assert attempt(known, "alice", PASSWORD).status_code == 302
    assert [attempt(known, "alice").status_code for _ in range(6)] == [200] * 5 + [429]


def test_an_ipv6_network_is_one_source(workers):
    replies = [attempt(browser(workers[0], f"2001:db8::{n}"), "alice") for n in range(6)]
    assert statuses(replies) == [200] * 5 + [429]


def test_without_a_proxy_the_header_means_nothing(server):
    assert statuses(attempt(browser(server), "nobody at all") for _ in range(6)) == [200] * 5 + [429]
