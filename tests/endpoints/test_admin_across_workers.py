"""The admin site beside a second worker."""

from contextlib import closing

from tests.support.callers import at_once, new_user
from tests.support.client import Client


def signed_in_staff(workers):
    """One browser's client for each worker."""
    name = new_user(workers[0].site)
    workers[0].site.sql(
        f"UPDATE auth_user SET is_staff = true, is_superuser = true WHERE username = '{name}'"
    )
    first, second = Client(workers[0].url).sign_in(name), Client(workers[1].url)
    second.cookies, second.headers = first.cookies, first.headers
    return name, first, second


def test_log_out_ends_a_stream_on_another_worker(workers, hanging):
    name, first, second = signed_in_staff(workers)
    session = hanging(with_token := workers[1].client(name))
    with closing(first), closing(second), second.stream("GET", f"/sessions/{session}/stream") as reply:
        pieces = reply.iter_bytes()
        assert b"start" in next(pieces)
        assert first.post("/admin/logout/").status_code in (200, 302)
        assert (
            len([piece for piece, _ in zip(pieces, range(50), strict=False)]) < 50
        )  # pings, while it is open
    assert with_token.snapshot(session)["phase"] == "streaming"


def test_a_token_form_that_is_sent_twice_at_once_makes_one_token(workers):
    name, *clients = signed_in_staff(workers)
    [(user,)] = workers[0].site.sql(f"SELECT id FROM auth_user WHERE username = '{name}'")
    form = {"user": user, "name": "twice"}
    replies = at_once(lambda client: client.post("/admin/sessions_app/token/add/", data=form), clients * 2)
    assert sorted(reply.status_code for reply in replies) == [200, 302, 302, 302]
    assert (
        len(
            workers[0].site.sql(
                f"SELECT id FROM sessions_app_token WHERE user_id = {user} AND name = 'twice'"
            )
        )
        == 1
    )
    for client in clients:
        client.close()
