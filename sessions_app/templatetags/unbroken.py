"""Tags that put an answer, a whole chat or the waiting approvals on a host project's page."""

import contextlib
from collections.abc import Callable
from typing import Any

from django import template
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest
from django.middleware.csp import get_nonce
from django.shortcuts import resolve_url
from django.template.loader import render_to_string
from django.utils.html import format_html

from ..errors import NotFound, Refusal
from ..store import access
from ..store.access import Caller
from ..web.callers import visitor
from ..web.pages import context as pages
from ..web.pages import places, turns
from ..web.pages.access import conversation_of

register = template.Library()


def _embed(
    context: template.Context, name: str, shown_to: Callable[[HttpRequest, Caller], turns.Context]
) -> str:
    request: HttpRequest | None = getattr(context, "request", None) or context.get("request")
    if request is None:
        raise ImproperlyConfigured(
            "Unbroken's template tags need the request: use render(request, ...), or put it in the context."
        )
    try:
        caller = visitor(request)
        shown = pages.script_settings(request, caller) | shown_to(request, caller)
    except Refusal as refusal:
        shown = {"refusal": refusal}
    return render_to_string(f"sessions_app/embedded_{name}.html", shown, request)


@register.simple_tag(takes_context=True)
def unbroken_answer(context: template.Context, session_id: object) -> str:
    """A live answer, with Stop and approvals if the visitor may write in its conversation."""

    def shown_to(request: HttpRequest, caller: Caller) -> turns.Context:
        session = access.session(caller, access.parse_id(session_id))
        return {
            "snapshot": turns.shell_snapshot(request, session),
            **turns.rights(caller, session.conversation),
        }

    return _embed(context, "answer", shown_to)


@register.simple_tag(takes_context=True)
def unbroken_chat(
    context: template.Context, conversation_id: object = None, assistant: str | None = None, **data: Any
) -> str:
    """A whole chat with one assistant, whose data the further arguments are.

    It opens at `conversation_id` if that is given, and by default has that one's assistant and data.
    """

    def shown_to(request: HttpRequest, caller: Caller) -> turns.Context:
        name, encoded = assistant, places.as_data(data)
        thread: turns.Context = {"missing": bool(conversation_id)}
        with contextlib.suppress(NotFound):
            opened = conversation_of(caller, conversation_id)
            thread = turns.latest(request, caller, opened)
            if not (assistant or data):
                name, encoded = opened.assistant, opened.data or encoded
        return pages.chat(request, caller, places.embedding(request, name, encoded)) | thread

    return _embed(context, "chat", shown_to)


@register.simple_tag(takes_context=True)
def unbroken_approvals(context: template.Context) -> str:
    """The tool calls that wait for the visitor's decision."""
    return _embed(context, "approvals", lambda request, caller: pages.approvals(caller))


@register.simple_tag
def unbroken_icon(name: str) -> str:
    return format_html('<svg class="ub-icon" aria-hidden="true"><use href="#ub-{}"/></svg>', name)


@register.simple_tag
def unbroken_login_url() -> str:
    return resolve_url(settings.LOGIN_URL)


@register.simple_tag(takes_context=True)
def unbroken_nonce(context: template.Context) -> str:
    """The nonce of a host's Content-Security-Policy, where django-csp or Django itself keeps it."""
    request: Any = getattr(context, "request", None)
    # Both are lazy, and false until they have been read.
    nonce = getattr(request, "csp_nonce", get_nonce(request))
    return "" if nonce is None else format_html(' nonce="{}"', str(nonce))
