"""A page of a conversation's turns, as one reader sees it."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models.functions import Length
from django.http import HttpRequest

from ... import assistants
from ...models import Conversation, Session
from ...protocol.cards import CARD
from ...store import access, log
from ...store.access import Caller
from ...store.branches import Node, Tree
from .. import cards

Context = dict[str, Any]

MOST_TURNS = 20
MOST_CHARACTERS = 500_000  # of requests and answers; a turn that is larger has a page to itself


class Turn(NamedTuple):
    node: Node
    siblings: list[Node]
    session: Session | None  # None if the page has this turn already
    sender: str = ""  # empty for the reader
    snapshot: Context | None = None

    @property
    def files_json(self) -> str:
        return json.dumps(self.snapshot["files"] if self.snapshot else [])

    @property
    def place(self) -> Context:
        index = self.siblings.index(self.node)
        before, after = self.siblings[:index], self.siblings[index + 1 :]
        return {"number": index + 1, "previous": before and before[-1].id, "next": after and after[0].id}


def shell_snapshot(request: HttpRequest, session: Session) -> Context:
    """The answer and its cursor, from one read, with its cards' HTML and without what no script needs."""
    shown = {name: value for name, value in log.snapshot(session).items() if name not in ("prompt", "text")}
    if any(each["dataId"].startswith(CARD) for each in shown["data"]):
        shown["cards"] = cards.rendered(request, log.answer_of(session))
    return shown


def name_if_other(caller: Caller, row: Conversation | Session) -> str:
    if row.owner_id == caller.owner_id:
        return ""
    # A guest's sessions stay as they were when their conversation comes along at sign-in.
    if isinstance(row, Session) and row.guest:
        return ""
    return Caller(row.remaining_owner if isinstance(row, Session) else row.owner, site=not row.guest).name


def rights(caller: Caller, conversation: Conversation) -> Context:
    return {
        "owner": name_if_other(caller, conversation),
        "readonly": not access.may(caller, "write", conversation),
    }


def ending_at(
    request: HttpRequest,
    caller: Caller,
    conversation: Conversation,
    tree: Tree,
    last: UUID,
    have: Collection[str] = (),
) -> Context:
    """`have` holds the numbers of the turns that the page has, of which it gets only the arrows."""
    nodes = _that_fit(tree.ending_at(last, MOST_TURNS), have)
    wanted = [node.id for node in nodes if str(node.number) not in have]
    sessions = Session.objects.select_related("owner").defer("text", "notes").in_bulk(wanted)
    offered = [each.name for each in assistants.offered()]
    answered_by = conversation.assistant or next(iter(offered), "")
    shown = rights(caller, conversation)

    def turn(node: Node) -> Turn:
        if not (session := sessions.get(node.id)):
            return Turn(node, tree.siblings(node), None)
        sender = name_if_other(caller, session)
        return Turn(node, tree.siblings(node), session, sender, shell_snapshot(request, session))

    return shown | {
        "conversation": conversation,
        "newest": tree.newest,
        "answered_by": answered_by,
        "readonly": shown["readonly"] or answered_by not in offered,
        "turns": [turn(node) for node in nodes],
    }


def latest(
    request: HttpRequest, caller: Caller, conversation: Conversation, through: UUID | None = None
) -> Context:
    tree = Tree(conversation.id)
    return ending_at(request, caller, conversation, tree, tree.leaf(through).id)


def _that_fit(nodes: list[Node], have: Collection[str]) -> list[Node]:
    missing = Session.objects.filter(id__in=[node.id for node in nodes if str(node.number) not in have])
    sizes = dict(missing.values_list("id", Length("prompt") + Length("request") + Length("answer")))
    total = 0
    for index in reversed(range(len(nodes))):
        size = sizes.get(nodes[index].id, 0)
        if total and total + size > MOST_CHARACTERS:
            return nodes[index + 1 :]
        total += size
    return nodes
