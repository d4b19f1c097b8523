"""What the templates are given, on Unbroken's own page and by the template tags."""

from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.urls import reverse

from ...conf import DEMO, config
from ...models import Conversation, Session
from ...store import access, conversations, log
from ...store.access import Caller
from ...store.branches import Node, Tree

Context = dict[str, Any]

TURNS_AT_ONCE = 20
ANY_ID = str(UUID(int=0))  # where a script puts an id into a URL


class Turn(NamedTuple):
    node: Node
    siblings: list[Node]
    session: Session | None  # None if the page has this turn already

    @property
    def snapshot(self) -> Context | None:
        return shell_snapshot(self.session) if self.session else None

    @property
    def place(self) -> Context:
        index = self.siblings.index(self.node)
        before, after = self.siblings[:index], self.siblings[index + 1 :]
        return {"number": index + 1, "previous": before and before[-1].id, "next": after and after[0].id}


def shell_snapshot(session: Session) -> Context:
    """The answer and its cursor, from one read, without what the reducer does not need."""
    return {name: value for name, value in log.snapshot(session).items() if name not in ("prompt", "text")}


def turns(conversation: Conversation, tree: Tree, last: UUID, have: Collection[str] = ()) -> Context:
    nodes = tree.ending_at(last, TURNS_AT_ONCE)
    wanted = [node.id for node in nodes if str(node.number) not in have]
    sessions = Session.objects.defer("text", "notes").in_bulk(wanted)
    return {
        "conversation": conversation,
        "newest": tree.newest,
        "turns": [Turn(node, tree.siblings(node), sessions.get(node.id)) for node in nodes],
    }


def thread(conversation: Conversation, through: UUID | None = None) -> Context:
    tree = Tree(conversation)
    return turns(conversation, tree, tree.leaf(through).id)


def listing(
    request: HttpRequest, caller: Caller, query: str = "", before: str = "", pages: int = 1
) -> Context:
    among = access.listed(caller)
    found = [conversations.page(among, query, before)]
    while len(found) < pages and found[-1].next:
        found.append(conversations.page(among, query, found[-1].next))
    return {"pages": found, "next": found[-1].next, "query": query, "before": before}


def chat(request: HttpRequest, caller: Caller) -> Context:
    models = config().offered_models.values()
    return {
        **listing(request, caller),
        **script_settings(request, caller),
        "caller": caller,
        "models": [
            {"name": each.name, "label": each.label, "demo": each.provider == DEMO} for each in models
        ],
    }


def script_settings(request: HttpRequest, caller: Caller) -> Context:
    plain = ("chat", "sessions", "feed")
    by_id = ("session", "stream", "conversation", "chat_conversation", "chat_thread", "chat_details")
    return {
        "script_settings": {
            "urls": {
                **{name: reverse(f"unbroken:{name}") for name in plain},
                **{name: reverse(f"unbroken:{name}", args=[ANY_ID]) for name in by_id},
                **{kind: reverse("unbroken:export", args=[ANY_ID, kind]) for kind in ("md", "json")},
                "approval": reverse("unbroken:approval", args=[ANY_ID, ANY_ID]),
            },
            "anyId": ANY_ID,
            "owner": str(caller.owner_id) if caller.user else None,
            "pingSeconds": config().ping_seconds,
            "csrf": {
                "token": get_token(request),
                "cookie": settings.CSRF_COOKIE_NAME,
                "header": settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-"),
            },
        }
    }
