"""Fresh users, racing requests, and requests that no polite client would send."""

import hashlib
import http.client
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

from .seed import token_of


def new_user(site):
    """The name of a user with nothing to their name, a token, and the seeded password."""
    name = f"user{uuid.uuid4().hex}"
    columns = "password, is_superuser, first_name, last_name, email, is_staff, is_active, date_joined"
    site.sql(
        f"INSERT INTO auth_user (username, {columns})"
        f" SELECT '{name}', {columns} FROM auth_user WHERE username = 'alice'"
    )
    digest = hashlib.sha256(token_of(name).encode()).hexdigest()
    site.sql(
        "INSERT INTO sessions_app_token (user_id, name, digest, created_at)"
        f" SELECT id, username, '{digest}', date_joined FROM auth_user WHERE username = '{name}'"
    )
    return name


def at_once(act, arguments):
    """Call `act` with each argument, all at the same moment."""
    line = threading.Barrier(len(arguments))

    def run(argument):
        line.wait()
        return act(argument)

    with ThreadPoolExecutor(len(arguments)) as threads:
        return list(threads.map(run, arguments))


def statuses(replies):
    return sorted(reply.status_code for reply in replies)


def refusal(reply):
    """The status and code of a reply that has an error's form."""
    assert reply.headers["Content-Type"] == "application/json", (reply.status_code, reply.text)
    body = reply.json()
    assert body.keys() - {"sharedBy"} == {"error", "code"}, (reply.status_code, body)
    assert body["error"]
    return reply.status_code, body["code"]


def send_raw(server, line, *headers, body=b"", user="alice"):
    """Send a request byte for byte, and return its reply with the body unread."""
    own = f"Host: 127.0.0.1\r\nAuthorization: Bearer {token_of(user)}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"\r\n".join([line + b" HTTP/1.1", own.encode(), *headers, b"", body]))
        reply = http.client.HTTPResponse(connection)
        reply.begin()
    return reply


def ask_raw(*request, **options):
    with send_raw(*request, **options) as reply:
        headers = httpx.Headers(reply.getheaders(), encoding="latin-1")
        return httpx.Response(reply.status, headers=headers, content=reply.read())
