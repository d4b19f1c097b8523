"""Give each unended session of format 1 the journal that its log implies, so that it goes on where it is."""

import json
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.db import migrations

Json = dict[str, Any]


def write_journals(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    records = apps.get_model("sessions_app", "JournalRecord")
    begun = (
        apps.get_model("sessions_app", "Session").objects.using(database).filter(ended_at=None, epoch__gt=0)
    )
    for session in begun.only("model"):
        model = getattr(settings, "UNBROKEN", {}).get("MODELS", {}).get(session.model, {})
        journal = _Journal(model)
        if model.get("PRODUCER"):
            journal.add(type="began", kind="producer", name="", after=1)
        else:
            journal.follow(_events(session))
        records.objects.using(database).bulk_create(
            records(session_id=session.id, number=number, data=json.dumps(entry))
            for number, entry in enumerate(journal.entries, 1)
        )


def _events(session: Any) -> Iterator[tuple[int, Json, Json]]:
    rows = session.events.exclude(type__endswith="_delta").order_by("number")
    for number, data, note in rows.values_list("number", "data", "note"):
        try:
            yield number, dict(json.loads(data)), dict(json.loads(note or "{}"))
        except ValueError, TypeError:  # a worker ends a damaged log
            return


class _Journal:
    def __init__(self, model: Json) -> None:
        self.entries: list[Json] = []
        self._model = model

    def add(self, **entry: Any) -> int:
        self.entries.append(entry)
        return len(self.entries)

    def follow(self, events: Iterator[tuple[int, Json, Json]]) -> None:
        calls: list[Json] = []  # of the latest reply
        open_calls: dict[str, int] = {}
        settled = 1
        for number, event, note in events:
            call_id = event.get("toolCallId", "")
            if event.get("type") == "tool_result" and call_id in open_calls:
                self.add(type="ended", of=open_calls.pop(call_id))
            elif "name" in event and call_id not in open_calls:
                if note.get("ends_step"):
                    calls = self._reply(settled, note.get("step_usage"))
                calls.append({"name": event["name"], "arguments": json.dumps(event["input"])})
                name = f"{event['name']}\n"
                open_calls[call_id] = self.add(
                    type="began", kind="call", name=name, after=number - 1, ref=call_id
                )
            settled = number
        if not open_calls:
            self.add(type="began", kind="reply", name="", after=settled)

    def _reply(self, after: int, usage: Json | None) -> list[Json]:
        """Add a reply that has ended, and return its list of calls to fill."""
        calls: list[Json] = []
        began = self.add(type="began", kind="reply", name="", after=after)
        sent, written = (float(self._model.get(f"{side}_PRICE", 0)) for side in ("INPUT", "OUTPUT"))
        request = self.add(
            type="requested", model="", input_tokens=0, said_bytes=0, prices=[sent, sent, written]
        )
        self.add(type="used", of=request, usage=usage)
        self.add(
            type="ended",
            of=began,
            value={"reply": {"finish": {"reason": "stop"}, "calls": calls}, "length": 0},
        )
        return calls


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0003_hand_over")]

    operations = [migrations.RunPython(write_journals)]
