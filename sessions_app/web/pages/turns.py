"""A page of a conversation's turns, as one reader sees it."""

from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models.functions import Length

from ... import assistants
from ...models import Conversation, Session
from ...store import access, log
from ...store.access import Caller
from ...store.branches import Node, Tree

Context = dict[str, Any]

MOST_TURNS = 20
MOST_CHARACTERS = 500_000  # of prompts and answers; a turn that is larger has a page to itself


class Turn(NamedTuple):
    node: Node
    siblings: list[Node]
    session: Session | None  # None if the page has this turn already
    sender: str  # empty for the reader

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


def name_if_other(caller: Caller, row: Conversation | Session | None) -> str:
    if row is None or row.owner_id == caller.owner_id:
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
    caller: Caller, conversation: Conversation, tree: Tree, last: UUID, have: Collection[str] = ()
) -> Context:
    """`have` holds the numbers of the turns that the page has, of which it gets only the arrows."""
    nodes = _that_fit(tree.ending_at(last, MOST_TURNS), have)
    wanted = [node.id for node in nodes if str(node.number) not in have]
    sessions = Session.objects.select_related("owner").defer("text", "notes", "request").in_bulk(wanted)
    offered = [each.name for each in assistants.offered()]
    answered_by = conversation.assistant or next(iter(offered), "")
    shown = rights(caller, conversation)
    return shown | {
        "conversation": conversation,
        "newest": tree.newest,
        "answered_by": answered_by,
        "readonly": shown["readonly"] or answered_by not in offered,
        "turns": [
            Turn(
                node, tree.siblings(node), sessions.get(node.id), name_if_other(caller, sessions.get(node.id))
            )
            for node in nodes
        ],
    }


def latest(caller: Caller, conversation: Conversation, through: UUID | None = None) -> Context:
    tree = Tree(conversation)
    return ending_at(caller, conversation, tree, tree.leaf(through).id)


def _that_fit(nodes: list[Node], have: Collection[str]) -> list[Node]:
    missing = Session.objects.filter(id__in=[node.id for node in nodes if str(node.number) not in have])
    sizes = dict(missing.values_list("id", Length("prompt") + Length("answer")))
    total = 0
    for index in reversed(range(len(nodes))):
        size = sizes.get(nodes[index].id, 0)
        if total and total + size > MOST_CHARACTERS:
            return nodes[index + 1 :]
        total += size
    return nodes
