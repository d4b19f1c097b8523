"""A host project with tenants: its middleware, its hooks, its assistant and its own views.

An organisation is a group. A request names one in `X-Organisation`, and the hooks find it where
real projects keep it: in a thread-local, which only the request's own thread can see.
"""

import asyncio
import contextlib
import contextvars
import threading
import time
from pathlib import Path

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.core.signals import request_finished, request_started
from django.db import OperationalError, connection, transaction
from django.dispatch import receiver
from django.http import HttpResponse, HttpResponseForbidden
from django.utils.decorators import async_only_middleware

from sessions_app.api import Assistant
from sessions_app.tools import tool
from sessions_app.tools.output import Card, ToolOutput

local = threading.local()
trace = contextvars.ContextVar("trace", default="")
signals = []  # (name, thread) of each request signal
release = threading.Event()


@receiver(request_started)
def started(**_):
    signals.append(("started", threading.get_ident()))


@receiver(request_finished)
def finished(**_):
    signals.append(("finished", threading.get_ident()))


def query_for_ever(name):
    """Leaves a file when the query begins, and another when it is stopped."""
    Path(f"began-{name}").touch()
    with contextlib.suppress(OperationalError), connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT 1 FROM n WHERE i < 0"
        )
    Path(f"stopped-{name}").touch()
    return HttpResponse()


def tenant(get_response):
    def middleware(request):
        if request.user.is_authenticated and request.user.groups.filter(name="banned").exists():
            return HttpResponseForbidden()
        if "X-Hold" in request.headers:
            release.wait(60)
        if name := request.headers.get("X-Endless"):
            return query_for_ever(name)
        left_behind = getattr(local, "organisation", "")  # it never cleans up, as under ASGI it need not
        local.organisation = request.headers.get("X-Organisation", "acme")
        if "X-Atomic" not in request.headers:
            response = get_response(request)
        else:
            with transaction.atomic():
                response = get_response(request)
                time.sleep(0.3)  # the worker must not begin before the commit
        response["X-Left-Behind"] = left_behind
        response["X-Thread"] = threading.current_thread().name
        if "X-Shout" in request.headers:
            response.streaming_content = (piece.upper() async for piece in response.streaming_content)
        return response

    return middleware


@async_only_middleware
def tracing(get_response):
    async def middleware(request):
        trace.set(request.headers.get("X-Trace", ""))
        response = await get_response(request)
        response["X-Loop"] = id(asyncio.get_running_loop())
        return response

    return middleware


def user_of(request):
    """`Authorization: Key NAME` is good for as long as that user has no first name."""
    scheme, _, name = request.headers.get("Authorization", "").partition(" ")
    return get_user_model().objects.filter(username=name, first_name="").first() if scheme == "Key" else None


def organisation_of(request):
    if request.user.is_authenticated and not request.user.groups.filter(name=local.organisation).exists():
        raise PermissionDenied
    return local.organisation


@tool(approval=True, approver="auth.add_group")
def refund(amount: int) -> str:
    """Refund an amount."""
    return "Refunded."


@tool
def receipt(text: str) -> ToolOutput:
    """Show a card."""
    return ToolOutput(card=Card("sessions_app/demo_forecast.html", {"city": text}))


class Helpdesk(Assistant):
    tools = [refund, receipt]

    def get_context(self, request, data):
        return {"organisation": local.organisation, "trace": trace.get(), "data": data}

    def can(self, user, action, conversation):
        assert local.organisation == conversation.scope
        colleague = action == "read" and user.groups.filter(name="readers").exists()
        return colleague or super().can(user, action, conversation)


class Survey(Helpdesk):
    async def answer(self, run):
        await run.say(await run.ask("How was it?", str))


def own_view(request):
    if "release" in request.GET:
        release.set()
    return HttpResponse(" ".join(f"{name}:{thread}" for name, thread in signals))
