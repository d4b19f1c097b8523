"""A prepared query gives what the ORM would, whatever it was first called with."""

import copy
import random
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connections, models
from django.test.utils import isolate_apps
from django.utils import timezone

from sessions_app.models import Conversation
from sessions_app.store import sql
from sessions_app.store.prepared import each_of, owner_key, prepared

pytestmark = pytest.mark.django_db

TITLES = ["", "100%", "%s", "it's", "错误", "a\\b"]


def recent(hidden, *, owner, since, title):
    chosen = Conversation.objects.filter(owner=owner, hidden=hidden, updated_at__gt=since)
    return chosen.exclude(title=title).order_by("id")


def columns(*, ids):
    chosen = Conversation.objects.filter(id__in=each_of(ids)).order_by("id")
    return chosen.values_list("id", "updated_at", "hidden", "title")


def fields_of(rows):
    return [[getattr(row, field.attname) for field in row._meta.concrete_fields] for row in rows]


def test_rows_and_instances_equal_the_orms():
    chance, now = random.Random(1), timezone.now()
    users = [User.objects.create(username=name) for name in ("alice", "bob")]
    stored = Conversation.objects.bulk_create(
        Conversation(
            owner=chance.choice(users),
            title=chance.choice(TITLES),
            hidden=chance.random() < 0.5,
            updated_at=now - timedelta(microseconds=number),
        )
        for number in range(60)
    )
    quick_recent, quick_columns, found = prepared(recent), prepared(columns), 0
    for _ in range(50):
        hidden, user = chance.random() < 0.5, chance.choice(users)
        values = {"since": chance.choice(stored).updated_at, "title": chance.choice(TITLES)}
        rows = quick_recent(hidden, owner=owner_key(user.pk), **values)
        assert fields_of(rows) == fields_of(recent(hidden, owner=user, **values))
        found += len(rows)

        some = sorted(chance.sample(stored, chance.randrange(4)), key=lambda each: each.id)
        expected = [(each.id, each.updated_at, each.hidden, each.title) for each in some]
        assert quick_columns(ids=[each.id for each in some]) == expected
    assert found > 100


class Shifted(models.BigAutoField):
    """A project's own kind of primary key."""

    def get_prep_value(self, value):
        return value - 1000


def test_a_projects_own_field_converts_its_values():
    with isolate_apps("sessions_app"):

        class Member(models.Model):  # noqa: DJ008
            id = Shifted(primary_key=True)
            friend = models.ForeignKey("self", models.CASCADE)

            class Meta:
                app_label = "sessions_app"

    assert sql.stored_values(Member, {"id": 1001, "friend_id": 1002}) == [1, 2]


def test_a_field_is_read_with_the_callers_own_connection():
    class Connected(models.IntegerField):
        def from_db_value(self, value, expression, connection):
            return connection

    @prepared
    def query():
        return User.objects.values_list(models.Value(1, Connected()))

    User.objects.create(username="alice")
    own = connections["default"]
    assert query() == [(own,)]
    connections["default"] = other = copy.copy(own)
    try:
        assert query() == [(other,)]
    finally:
        connections["default"] = own
