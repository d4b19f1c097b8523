"""The assistants that breadth.py times, and its calls of the Python interface, which run inside the site."""

import asyncio
import contextlib
import os
import time
import uuid
from datetime import timedelta

from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.utils import timezone

from sessions_app import api
from sessions_app.models import Conversation, Session, Token, UsageRecord
from sessions_app.store import tokens

SCOPE = "acme"
PROMPT = "1 tokens at 0"


def scope(request):
    return SCOPE


class Plain(api.Assistant):
    pass


class Shared(api.Assistant):
    def can(self, user, action, conversation):
        return action == "read" or user.pk == conversation.owner_id


class Hooked(Shared):
    """Has eight hooks, and three of them use the database."""

    def get_subject(self, request, data):
        return Group.objects.get(name=SCOPE)

    def get_context(self, request, data):
        return {"path": request.path}

    def activate(self, run):
        return contextlib.nullcontext()

    def get_model(self, run):
        return super().get_model(run).replace(api_key=run.scope)

    def get_instructions(self, run):
        return f"{run.subject.name} has {run.subject.user_set.count()} members."

    def get_tools(self, run):
        return []

    def finished(self, run, snapshot):
        User.objects.filter(pk=run.user.pk).update(last_name=snapshot["phase"])


class Steps(api.Assistant):
    """Takes as many steps as its prompt says, and then hangs until another worker has it."""

    async def answer(self, run):
        first_worker = await run.step("worker", os.getpid)
        for number in range(int(run.prompt)):
            await run.step("square", pow, number, 2)
        await run.say("Halfway.")
        if os.getpid() == first_worker:
            await asyncio.Future()


def set_up():
    Group.objects.create(name=SCOPE)


def tokens_of_new_users(count):
    return " ".join(tokens.issue(Token(user=User.objects.create(username=f"user{n}"))) for n in range(count))


def queue(count):
    alice = User.objects.get(username="alice")
    began = time.perf_counter()
    for _ in range(count):
        api.start(PROMPT, user=alice, scope=SCOPE, assistant="plain", background=True)
    return (time.perf_counter() - began) * 1000 / count


def fill_scope(count):
    """Copy the one conversation that there is, for a hundred colleagues and a minute apart."""
    colleagues = User.objects.bulk_create(User(username=f"colleague{number}") for number in range(100))
    originals = {model: model.objects.values().get() for model in (Conversation, Session, UsageRecord)}
    copies = {model: [] for model in originals}
    for number in range(count):
        chat, session, at = uuid.uuid4(), uuid.uuid4(), timezone.now() - timedelta(minutes=number)
        changes = {
            Conversation: {"id": chat, "updated_at": at},
            Session: {
                "id": session,
                "conversation_id": chat,
                "created_at": at,
                "packed": True,
                "pruned": True,
            },
            UsageRecord: {"session_id": session, "started_at": at},
        }
        for model, fields in changes.items():
            copies[model].append(
                model(**originals[model] | fields | {"owner_id": colleagues[number % 100].pk})
            )
    with transaction.atomic():
        for model, rows in copies.items():
            model.objects.bulk_create(rows, batch_size=1000)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have


def _second_call(function):
    function()
    began = time.perf_counter()
    function()
    return (time.perf_counter() - began) * 1000


def usage():
    return _second_call(lambda: api.usage(scope=SCOPE))


def approvals():
    alice = User.objects.get(username="alice")
    return _second_call(lambda: api.approvals(alice, SCOPE))
