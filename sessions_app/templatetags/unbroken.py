"""Tags that put an answer or a whole chat on a host project's page."""

from django import template
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.html import format_html

from ..errors import Refusal
from ..store import access
from ..web.callers import visitor
from ..web.pages import context as pages
from ..web.pages.access import conversation_of

register = template.Library()


def _request(context: template.Context) -> HttpRequest:
    request: HttpRequest | None = getattr(context, "request", None) or context.get("request")
    if request is None:
        raise ImproperlyConfigured(
            "Unbroken's template tags need the request: use render(request, ...), or put it in the context."
        )
    return request


@register.simple_tag(takes_context=True)
def unbroken_answer(context: template.Context, session_id: object) -> str:
    """A live answer, with Stop and approvals, if it is the visitor's."""
    request = _request(context)
    try:
        caller = visitor(request)
        session = access.session(caller, access.parse_id(session_id))
        shown = {"snapshot": pages.shell_snapshot(session), **pages.script_settings(request, caller)}
    except Refusal as refusal:
        shown = {"refusal": refusal}
    return render_to_string("sessions_app/embedded_answer.html", shown, request)


@register.simple_tag(takes_context=True)
def unbroken_chat(context: template.Context, conversation_id: object = None) -> str:
    """A whole chat, which opens at this conversation if one is given."""
    request = _request(context)
    try:
        caller = visitor(request)
        shown = pages.chat(request, caller)
        if conversation_id:
            shown |= pages.thread(conversation_of(caller, conversation_id))
    except Refusal as refusal:
        shown = {"refusal": refusal}
    return render_to_string("sessions_app/embedded_chat.html", shown, request)


@register.simple_tag
def unbroken_icon(name: str) -> str:
    return format_html('<svg class="ub-icon" aria-hidden="true"><use href="#ub-{}"/></svg>', name)
