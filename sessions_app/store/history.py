"""The earlier turns of a session's branch."""

import msgspec

from ..models import Session
from ..protocol.events import Note
from ..protocol.fold import Answer
from ..protocol.transcript import Turn, turn_of


def history(session: Session) -> list[Turn]:
    """The turns of the session's own branch before it, oldest first."""
    family = Session.objects.filter(conversation=session.conversation_id)
    parents = dict(family.values_list("id", "parent_id"))
    branch, ancestor = [], session.parent_id
    while ancestor:
        branch.append(ancestor)
        ancestor = parents.get(ancestor)
    turns = family.filter(id__in=branch).order_by("number")
    decode = msgspec.json.decode
    return [
        turn_of(prompt, decode(answer, type=Answer), decode(notes, type=dict[int, Note]), model)
        for prompt, answer, notes, model in turns.values_list("prompt", "answer", "notes", "model")
    ]
