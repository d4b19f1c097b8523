"""One branch of a conversation's tree, as the chat page shows it."""

from collections import defaultdict
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from ..errors import NotFound
from ..models import Session
from ..protocol.phases import Phase
from .prepared import prepared


class Node(NamedTuple):
    id: UUID
    parent_id: UUID | None
    number: int
    phase: str


@prepared
def _nodes(*, conversation: UUID) -> QuerySet[Session, tuple[Any, ...]]:
    return Session.objects.filter(conversation=conversation).order_by("number").values_list(*Node._fields)


class Tree:
    """The shape of a conversation, without its text."""

    def __init__(self, conversation_id: UUID) -> None:
        self._nodes = {row[0]: Node(*row) for row in _nodes(conversation=conversation_id)}
        if not self._nodes:  # purged just now
            raise NotFound("conversation")
        self.newest = next(reversed(self._nodes.values()))
        self._children: dict[UUID | None, list[Node]] = defaultdict(list)
        for node in self._nodes.values():
            self._children[node.parent_id].append(node)

    def siblings(self, node: Node) -> list[Node]:
        """The node and its edits and regenerations, oldest first."""
        return self._children[node.parent_id]

    def leaf(self, through: UUID | None) -> Node:
        """The end of the newest branch through a session, unless another is being answered."""
        if through not in self._nodes or self.newest.phase == Phase.STREAMING:
            return self.newest
        below = {through}
        for node in self._nodes.values():  # a parent comes before its children
            if node.id == through or node.parent_id in below:
                below.add(node.id)
                leaf = node
        return leaf

    def ending_at(self, session_id: UUID | None, most: int) -> list[Node]:
        """The session and its nearest ancestors, oldest first."""
        branch: list[Node] = []
        while session_id and len(branch) < most:
            if session_id not in self._nodes:
                raise NotFound
            branch.append(self._nodes[session_id])
            session_id = branch[-1].parent_id
        return branch[::-1]
