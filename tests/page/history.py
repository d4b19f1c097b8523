"""Ended conversations of any length, written straight into a database."""

import sys
from uuid import uuid4

TEXT = "A **cursor** is all that a reader keeps.\n\n- It only grows.\n- It has no gaps.\n\n" * 5


def add_conversation(owner, turns, title="History"):
    import msgspec
    from django.utils import timezone

    from sessions_app.models import Conversation, Session
    from sessions_app.protocol.fold import Answer, TextPart
    from sessions_app.protocol.phases import Phase

    conversation = Conversation.objects.create(owner=owner, title=title)
    answer = msgspec.json.encode(Answer(Phase.COMPLETED, "3", "3", [TextPart("2", TEXT)], "stop")).decode()
    ended = {"phase": Phase.COMPLETED, "ended_at": timezone.now(), "pruned": True, "last_event_id": 3}
    same = {"conversation": conversation, "owner": owner, "model": "demo", "answer": answer, "notes": "{}"}
    ids = [None, *(uuid4() for _ in range(turns))]
    Session.objects.bulk_create(
        Session(id=ids[n], parent_id=ids[n - 1], number=n, prompt=f"Question {n}", **ended, **same)
        for n in range(1, turns + 1)
    )
    return conversation


def add_to(site, user, *turns):
    """Add a conversation for each number of turns, and return their ids."""
    return site.python("-m", __name__, user, *turns).stdout.split()


if __name__ == "__main__":
    import django

    django.setup()
    from django.contrib.auth import get_user_model

    user = get_user_model().objects.get(username=sys.argv[1])
    for index, turns in enumerate(sys.argv[2:]):
        print(add_conversation(user, int(turns), f"History {index}").id)
