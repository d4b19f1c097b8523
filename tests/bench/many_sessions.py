"""Fills a seeded database with indexed sessions, by SQL: `python -m tests.bench.many_sessions COUNT`.

Each has an order number of its own and 300 characters of real text: 70% English, 20% Chinese, 10% Thai.
A conversation has three. Of 10,000 users, alice has a twentieth of the sessions and bob a hundred.
A tenth of everybody's but alice's say "walrus". Their logs are pruned.
"""

import random
import sys

import django
import msgspec

from sessions_app.protocol.answer import Answer, TextPart

from .texts import text

USERS, TEXTS, LENGTH = 10_000, 20_011, 300
LANGUAGES = ["en"] * 7 + ["zh_Hans"] * 2 + ["th"]


def fill(count):
    from django.contrib.auth.models import User
    from django.db import connection, transaction

    from sessions_app.models import Conversation, SearchEntry, Session
    from sessions_app.store import db, sql, word_index

    def insert(model, rows, /, **values):
        defaults = {
            field.column: field.get_db_prep_save(field.get_default(), connection)
            for field in model._meta.concrete_fields
            if field.column not in values
        }
        names = ", ".join(f'"{name}"' for name in (*values, *defaults))
        columns = ", ".join([*values.values(), *["%s"] * len(defaults)])
        sql.execute(
            f"INSERT INTO {sql.table(model)} ({names}) SELECT {columns} FROM {rows}", *defaults.values()
        )

    def table(name, columns, rows):
        sql.execute(f"CREATE TEMP TABLE {name} (k int PRIMARY KEY, {columns})")
        with connection.cursor() as cursor:
            marks = ", %s" * len(rows[0])
            cursor.executemany(
                f"INSERT INTO {name} VALUES (%s{marks})", [(k, *row) for k, row in enumerate(rows)]
            )

    def uuid(n):
        scattered = f"({n} * 2654435761) %% 4294967296"
        if db.SQLITE:
            return f"printf('%%08x%%024x', {scattered}, {n})"
        return f"(lpad(to_hex({scattered}), 8, '0') || lpad(to_hex({n}), 24, '0'))::uuid"

    def some_text(chance):
        whole = text(chance.choice(LANGUAGES))
        part = whole[(start := chance.randrange(len(whole) - LENGTH)) : start + LENGTH]
        entry, terms = next(word_index.drafts(Conversation(), 1, part))
        answer = msgspec.json.encode(Answer("completed", parts=[TextPart("2", part)])).decode()
        return answer, entry.words, " ".join(terms.split()[2:])

    def labels(pk):
        return " ".join(word_index.label(*each) for each in (("owner", pk), ("scope", ""), ("sender", pk)))

    accounts = [User(username=f"user{n}", email=f"user{n}@example.com") for n in range(USERS - 2)]
    owners = [*User.objects.filter(username__in=["alice", "bob"]).order_by("username")]
    owners += User.objects.bulk_create(accounts)
    at = "datetime(1700000000 + 9 * n, 'unixepoch')" if db.SQLITE else "to_timestamp(1700000000 + 9 * n)"
    rows = f"numbers CROSS JOIN owners CROSS JOIN texts WHERE owners.k = who AND texts.k = n %% {TEXTS}"
    prompt = "'order ' || (n + 1000000) || CASE WHEN who > 0 AND n %% 10 = 0 THEN ' walrus' ELSE '' END"
    place = {"conversation_id": uuid("c"), "number": "n %% 3 + 1"}
    sql.execute("PRAGMA cache_size=-1000000" if db.SQLITE else "SET maintenance_work_mem = '1GB'")
    with transaction.atomic():
        chance = random.Random(1)
        table("texts", "answer text, words text, terms text", [some_text(chance) for _ in range(TEXTS)])
        table("owners", "owner int, labels text", [(each.pk, labels(each.pk) + " large") for each in owners])
        sql.execute(
            "CREATE TEMP TABLE numbers AS WITH RECURSIVE up (n) AS (SELECT CAST(0 AS bigint) UNION ALL"
            f" SELECT n + 1 FROM up WHERE n + 1 < {count}) SELECT n, n / 3 AS c,"
            f" CASE WHEN n / 3 %% 20 = 0 THEN 0 ELSE n / 3 %% {USERS} END AS who FROM up"
        )
        if not db.SQLITE:  # the index is built faster than it grows
            ((index,),) = sql.rows("SELECT pg_get_indexdef('unbroken_entry_terms'::regclass)")
            sql.execute("DROP INDEX unbroken_entry_terms")
        own = {"owner_id": "owner", "created_at": at}
        insert(Conversation, f"{rows} AND n %% 3 = 0", id=uuid("c"), title=prompt, updated_at=at, **own)
        ended = {"phase": "'completed'", "ended_at": at, "packed": "true", "pruned": "true"}
        said = {"prompt": prompt, "answer": "answer", "model": "'large'"}
        insert(Session, rows, id=uuid("n"), **place, **own, **ended, **said)
        words = f"{prompt} || ' ' || words"
        insert(
            SearchEntry, f"{rows} ORDER BY n", id="n + 1", **place, piece="0", labels="labels", words=words
        )
        if db.SQLITE:
            terms = f"labels || ' ' || {prompt} || ' ' || terms"
            sql.execute(
                f"INSERT INTO sessions_app_searchterms (rowid, terms) SELECT n + 1, {terms} FROM {rows}"
            )
    if not db.SQLITE:
        sql.execute(index)
        sql.execute(f"SELECT setval('sessions_app_searchentry_id_seq', {count})")
        sql.execute("VACUUM ANALYZE")  # as autovacuum would have


if __name__ == "__main__":
    django.setup()
    fill(int(sys.argv[1]))
