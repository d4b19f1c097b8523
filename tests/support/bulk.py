"""Fills a migrated database with ended sessions, for timings and screenshots.

    python -m tests.support.bulk SESSIONS [--users N] [--days N] [--long-log EVENTS] [--seed N]

A session has about ten events. `user0` owns a twentieth of them, and `--long-log` adds one session
with that many events, whose prompt is "the long log". Every log is valid, and equals its saved fold.
"""

import argparse
import random
import time
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import django
import msgspec
from django.conf import settings
from django.utils.timezone import make_naive

from sessions_app.protocol import events

PRICES = {"large": (3, 15), "small": (0.25, 1.25), "local": (0, 0)}
SENTENCES = {
    "en": [
        "The invoice was paid on the third of the month, so the account is in good standing. ",
        "Start with **an index** on the column that the query filters by. ",
        "Shanghai is mild in spring, with light rain in the afternoon. ",
        "A lease lets another worker take over when the first one falls silent. ",
        "The refund reaches your card within five working days.\n\n",
        "Compare both plans by their total cost over three years. ",
    ],
    "zh": [
        "上海今天多云，气温十八度，适合出门散步。",
        "**结论：**可以按原计划出发。",
        "退款会在五个工作日内到账。\n\n",
    ],
}
PROMPTS = {
    "en": ["Where is my refund for order", "Why is this query slow on table", "Summarise support ticket"],
    "zh": ["帮我查一下订单", "请总结这份报告"],
}
FAILURES = [("The model's reply broke off before its end.", "model_cut_off"), ("No progress.", "stalled")]
FLUSH_EVENTS = 20_000


def script(rng, model, language, deltas=None):
    """One answer's events, each with the milliseconds since the one before."""

    def say(kind, count):
        return [
            (rng.randint(20, 900), kind("".join(rng.choices(SENTENCES[language], k=2)))) for _ in range(count)
        ]

    timed = [(0, events.Start(model)), (int(rng.lognormvariate(6.2, 0.6)), say(events.TextDelta, 1)[0][1])]
    if deltas:
        timed += [(15, events.TextDelta(f"word{n}" + (" " if n % 40 else "\n\n"))) for n in range(deltas)]
    elif rng.random() < 0.15:
        timed[1:1] = say(events.ReasoningDelta, 2)
    if not deltas and rng.random() < 0.25:
        call = f"call_{rng.getrandbits(48):012x}"
        timed.append((50, events.ToolStart(call, "find_order", {"id": rng.randint(1, 9999)})))
        timed.append((rng.randint(30, 3000), events.ToolResult(call, "ok", '{"status": "shipped"}')))
        if rng.random() < 0.05:
            keep = str(len(timed))
            timed += [*say(events.TextDelta, 2), (11_000, events.Recovered(keep))]
    timed += [] if deltas else say(events.TextDelta, rng.randint(2, 10))
    usage, luck = events.Usage(rng.randint(50, 4000), len(timed) * 30), rng.random()
    if deltas or luck > 0.1:
        return [*timed, (10, events.Done("stop" if deltas or luck > 0.12 else "length", usage))]
    return [
        *timed,
        (10, events.Cancelled(usage) if luck > 0.03 else events.Error(*rng.choice(FAILURES), usage)),
    ]


class Filler:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.rows, self.appends, self.events = {}, [], 0

    def new_id(self):
        return uuid.UUID(int=self.rng.getrandbits(128), version=4)

    def conversation(self, owner_id, began, length, deltas=None):
        from sessions_app.models import Conversation

        rng, conversation_id, session = self.rng, self.new_id(), {"id": None}
        model = rng.choices(list(PRICES), [5, 4, 1])[0]
        language = "zh" if rng.random() < 0.2 else "en"
        for number in range(1, length + 1):
            prompt = "the long log" if deltas else f"{rng.choice(PROMPTS[language])} {rng.randint(1, 10**6)}"
            place = {"conversation_id": conversation_id, "number": number, "parent_id": session["id"]}
            timed = script(rng, model, language, deltas)
            session = self.session(timed, began + 30 * number, owner_id=owner_id, prompt=prompt, **place)
        times = {"created_at": datetime.fromtimestamp(began, UTC), "updated_at": session["ended_at"]}
        self.add(
            Conversation, id=conversation_id, owner_id=owner_id, guest=owner_id is None, title=prompt, **times
        )
        if self.events > FLUSH_EVENTS:
            self.flush()

    def session(self, timed, began, **fields):
        from sessions_app.models import Session, UsageRecord
        from sessions_app.store.commit import Append
        from sessions_app.store.log import Entry
        from sessions_app.store.progress import Progress

        at, entries, progress, model = int(began * 1000), [], Progress([]), timed[0][1].model
        for number, (pause, event) in enumerate(timed, 1):
            at += pause
            names_worker = isinstance(event, events.Start | events.Recovered)
            note = events.Note(f"web-{self.rng.randint(1, 3)}:{number + 4100}", at) if names_worker else None
            entries.append(Entry(events.Record.of(number, event), at, note))
            progress.apply(entries[-1], event)
        answer, started_at = progress.fold.answer, datetime.fromtimestamp(began, UTC)
        shared = {"owner_id": fields.pop("owner_id"), "model": model, "phase": answer.phase.value}
        shared["guest"] = shared["owner_id"] is None
        session = self.add(
            Session,
            id=self.new_id(),
            created_at=started_at,
            ended_at=datetime.fromtimestamp(at / 1000, UTC),
            last_event_id=len(entries),
            epoch=1,
            text=answer.text,
            answer=msgspec.json.encode(answer).decode(),
            notes=msgspec.json.encode(progress.notes).decode(),
            **shared,
            **fields,
        )
        usage, (input_price, output_price) = answer.usage, PRICES[model]
        self.add(
            UsageRecord,
            session_id=session["id"],
            started_at=started_at,
            first_token_ms=progress.first_token_ms,
            duration_ms=progress.active_ms,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            estimated=False,
            cost=(usage.input_tokens * input_price + usage.output_tokens * output_price) / 1e6,
            recoveries=answer.recoveries,
            reason=answer.error.code if answer.error else answer.finish_reason or "",
            **shared,
        )
        self.appends.append(Append(SimpleNamespace(hex_id=session["id"].hex), entries))
        self.events += len(entries)
        return session

    def add(self, table, /, **fields):
        self.rows.setdefault(table, []).append(fields)
        return fields

    def flush(self):
        from django.db import connections, transaction

        from sessions_app.store.commit import insert

        connection = connections["default"]
        with transaction.atomic(), connection.cursor() as cursor:
            for table, rows in self.rows.items():
                columns = table._meta.concrete_fields
                defaults = {column.attname: column.get_default() for column in columns}
                names = ", ".join(connection.ops.quote_name(column.column) for column in columns)
                values = [[_stored(connection, value) for value in (defaults | row).values()] for row in rows]
                marks = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {table._meta.db_table} ({names}) VALUES ({marks})", values)
            insert(self.appends)
        self.rows, self.appends, self.events = {}, [], 0


def _stored(connection, value):
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value if settings.USE_TZ else make_naive(value))
    return value.hex if isinstance(value, uuid.UUID) else value


def fill(sessions, users=None, days=30, long_log=0, seed=1):
    from django.contrib.auth import get_user_model
    from django.db import connection

    from sessions_app.store import tallies

    names = [f"user{number}" for number in range(users or max(2, sessions // 100))]
    accounts = get_user_model().objects
    accounts.bulk_create(
        [accounts.model(username=name, password="!") for name in names], ignore_conflicts=True
    )
    owners = [account.pk for _, account in sorted(accounts.in_bulk(names, field_name="username").items())]
    filler, now, left = Filler(seed), time.time(), sessions
    rng = filler.rng
    while left:
        length = min(left, 200 if rng.random() < 0.001 else rng.choice([1, 1, 1, 2, 3, 4, 8]))
        # More traffic lately, and oldest first as in a real table.
        age = days * 86400 * (left / sessions) ** 1.3
        owner = owners[0] if rng.random() < 0.05 else rng.choice(owners)
        filler.conversation(owner, now - max(age, 30 * length + 60), length)
        left -= length
    if long_log:
        filler.conversation(owners[0], now - 60 - long_log * 0.015, 1, deltas=long_log - 3)
    filler.flush()
    while tallies.add():
        pass
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")  # as autovacuum would have


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=int)
    for option in ("--users", "--days", "--long-log", "--seed"):
        parser.add_argument(option, type=int, default=argparse.SUPPRESS)
    django.setup()
    fill(**vars(parser.parse_args()))
