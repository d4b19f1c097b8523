"""What the templates are given, on Unbroken's own page and by the template tags."""

from itertools import islice
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.urls import NoReverseMatch, reverse

from ... import assistants
from ...assistants import Assistant
from ...conf import DEMO, config
from ...models import Session
from ...protocol.events import ToolApproval
from ...store import access, conversations, decisions, intake
from ...store.access import Caller
from ..callers import page_key
from . import places
from .places import Embedding
from .turns import Context

ANY_ID = str(UUID(int=0))  # where a script puts an id into a URL
MOST_APPROVALS = 50


def listing(
    caller: Caller, embedding: Embedding | None, query: str = "", before: str = "", least_rows: int = 0
) -> Context:
    among = access.listed(caller, embedding.place if embedding else None)
    page = conversations.page(among, query, before)
    rows = list(page.conversations)
    while page.next and page.conversations and len(rows) < least_rows:
        page = conversations.page(among, query, page.next)
        rows += page.conversations
    place_query = embedding.query if embedding else {}
    return {
        "rows": rows,
        "readonly_ids": {each.id for each in rows if not access.may(caller, "write", each)},
        "next": page.next and urlencode({"before": page.next, "q": query, **place_query}),
        "query": query,
        "before": before,
        "place_query": place_query,
    }


def chat(request: HttpRequest, caller: Caller, embedding: Embedding | None = None) -> Context:
    starters = [embedding.assistant] if embedding else places.needing_no_data(request)
    place = [caller.scope or "", *(embedding.place if embedding else ())]
    return {
        **listing(caller, embedding),
        **script_settings(request, caller),
        "caller": caller,
        "assistants": [(each, _models(each)) for each in (starters if embedding else assistants.offered())],
        "starters": starters,
        "answered_by": starters[0].name if starters else None,
        "data": embedding and embedding.data,
        "place_key": "".join(f":{each}" for each in place if each),
        "shared": bool(embedding and caller.user and assistants.overrides(embedding.assistant, "can")),
    }


def _models(assistant: Assistant) -> list[Context]:
    entries = [config().offered_models[name] for name in assistant.model_names]
    return [
        {
            "name": each.name,
            "label": each.label,
            "demo": each.provider == DEMO,
            "continues": intake.goes_on(assistant, each),
        }
        for each in entries
    ]


def account(user: Any) -> Context:
    """Where the account menu leads. The first admin has no password yet, and no other way to find these."""
    if not user:
        return {}
    kind = user._meta.concrete_model._meta
    admin_url = getattr(user, "is_staff", False) and _url("admin:index")
    may_add = admin_url and user.has_perm(f"{kind.app_label}.add_{kind.model_name}")
    by_link = _url("sign_in_link", "secret") and _url("password_change")
    return {
        "admin_url": admin_url,
        "add_user_url": may_add and _url(f"admin:{kind.app_label}_{kind.model_name}_add"),
        "needs_password": by_link and not user.has_usable_password(),
    }


def _url(name: str, *arguments: str) -> str:
    try:
        return reverse(name, args=arguments)
    except NoReverseMatch:
        return ""


def approvals(caller: Caller) -> Context:
    waiting = islice(decisions.open_approvals(caller), MOST_APPROVALS)
    return {"approvals": [_approval(caller, *each) for each in waiting]}


def _approval(caller: Caller, session: Session, call: ToolApproval) -> Context:
    assistant, conversation = assistants.find(session.assistant), session.conversation
    return {
        "session_id": session.id,
        "call": {"toolCallId": call.tool_call_id, "name": call.name, "input": call.input},
        "asker": session.owner and session.owner.get_username(),
        "assistant": assistant and assistant.label,
        # An approver is shown the call. What the conversation is about is for its readers.
        "subject": access.may(caller, "read", conversation) and conversation.subject,
    }


def script_settings(request: HttpRequest, caller: Caller) -> Context:
    plain = ("chat", "sessions", "files", "feed", "chat_caller", "chat_approvals")
    by_id = ("session", "stream", "conversation", "file", "feedback")
    by_two_ids = ("approval", "input", "card")
    pieces = ("chat_conversation", "chat_thread", "chat_details", "chat_approvers")
    return {
        "script_settings": {
            "urls": {
                **{name: reverse(f"unbroken:{name}") for name in plain},
                **{name: reverse(f"unbroken:{name}", args=[ANY_ID]) for name in by_id + pieces},
                **{name: reverse(f"unbroken:{name}", args=[ANY_ID] * 2) for name in by_two_ids},
                **{kind: reverse("unbroken:export", args=[ANY_ID, kind]) for kind in ("md", "json")},
            },
            "anyId": ANY_ID,
            "owner": str(caller.owner_id) if caller.user else None,
            "caller": page_key(caller),
            "pingSeconds": config().ping_seconds,
            "files": {"most": intake.MOST_FILES, "mostBytes": config().max_file_bytes},
            "csrf": {
                "token": get_token(request),
                "header": settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-"),
            },
        }
    }
