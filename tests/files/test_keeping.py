"""Who may use a stored file, how much each may keep, and when it goes."""

import io
import json
from datetime import timedelta
from unittest import mock

import pytest
from django.contrib.auth.models import User
from django.core import checks
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from sessions_app import api
from sessions_app.files import child
from sessions_app.models import Attachment, Conversation, FileChunk, StoredFile
from sessions_app.store import conversations, files, log_file, retention, uploads
from sessions_app.store.access import Caller
from sessions_app.testing import fake_model
from tests.runs.support import ask

from .samples import pdf

KIB = 2**10


@pytest.fixture(autouse=True)
def without_a_child(site, monkeypatch):
    def examine(source, output):
        with open(source.fileno(), "rb", closefd=False) as own:
            return child.read(own, output)

    monkeypatch.setattr(uploads, "examine", examine)
    with fake_model(*["Fine."] * 9) as fake:
        yield fake


@pytest.fixture
def folder(settings, site, tmp_path):
    private = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"private": private}
    site(FILE_STORAGE="private")
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file()]


def text(name="a.txt", size=5):
    return ContentFile(b"x" * size, name)


def left(job=retention.purge):
    list(job())
    return set(StoredFile.objects.values_list("name", flat=True))


def refusal(function, *args, **options):
    with pytest.raises(api.Refusal) as raised:
        function(*args, **options)
    return raised.value.status, raised.value.code


def later(**time):
    return mock.patch.object(timezone, "now", return_value=timezone.now() + timedelta(**time))


def test_each_way_in_which_a_file_goes(user):
    bob = User.objects.create(username="bob")
    ask(user, files=[text("kept"), shared := text("shared")])
    deleted, dropped = (
        ask(user, files=[text("deleted", 3000 * KIB), shared]),
        ask(user, files=[text("dropped")]),
    )
    ask(bob, files=[text("bob's")])
    for owner in (user, bob):
        uploads.save(Caller(owner), text(f"loose {owner}"))

    conversations.hide(deleted.conversation_id)
    bob.delete()
    assert left() == {"kept", "shared", "dropped", "loose alice"}
    Conversation.objects.get(id=dropped.conversation_id).delete()
    with later(hours=23):
        assert left(retention.prune) == {"kept", "shared", "loose alice"}
    with later(hours=25):
        assert left() == {"kept", "shared"}
    assert (FileChunk.objects.count(), Attachment.objects.count()) == (2, 2)


def test_a_storage_holds_the_bytes_and_may_be_away(site, user, folder):
    content = pdf("Hello")
    session = ask(user, files=[ContentFile(content, "a.pdf")])
    site()  # a file stays where it was put
    [file] = files.openable(Conversation.objects.get().sessions.get().asked.files)
    assert (file.read(), "Hello" in file.text(), len(folder()), FileChunk.objects.count()) == (
        content,
        True,
        2,
        0,
    )
    conversations.hide(session.conversation_id)
    with mock.patch.object(FileSystemStorage, "delete", side_effect=OSError):
        assert left() == {"a.pdf"}
    assert refusal(file.read) == (404, "not_found")
    with later(minutes=11):
        assert (left(), folder()) == (set(), [])


def test_a_file_that_is_missing_from_its_storage_ends_no_conversation(user, folder, without_a_child):
    first = ask(user, files=[text()])
    folder()[0].unlink()
    assert ask(user, conversation_id=first.conversation_id).snapshot()["phase"] == "completed"
    assert "has been deleted" in without_a_child.requests[-1].turns[0].prompt


def test_the_storage_is_checked(settings, site, folder, tmp_path):
    def found():
        return [each.level for each in checks.run_checks() if "FILE_STORAGE" in each.msg]

    assert found() == []
    settings.MEDIA_ROOT = tmp_path
    assert found() == [checks.WARNING]
    site(FILE_STORAGE="nowhere")
    assert found() == [checks.ERROR]


def test_the_quota_is_each_users_and_comes_back(site, user):
    site(MAX_STORED_BYTES_PER_USER=100 * KIB)
    session = ask(user, files=[text(size=60 * KIB)])
    assert refusal(ask, user, files=[text("b.txt", 60 * KIB)]) == (413, "file_quota")
    ask(User.objects.create(username="bob"), files=[text(size=60 * KIB)])
    conversations.hide(session.conversation_id)
    left()
    ask(user, files=[text("b.txt", 60 * KIB)])


def test_guests_have_shares_and_take_their_uploads_along(site, user):
    site(MAX_STORED_BYTES_PER_USER=1000 * KIB, GUESTS=True)
    guests = [Client() for _ in range(3)]
    replies = [guest.post("/files", {"file": text(size=90 * KIB)}) for guest in [guests[0], *guests]]
    assert [reply.status_code for reply in replies] == [201, 413, 201, 413]
    assert "Guests on your network" in replies[-1].json()["error"]
    user.set_password("password")
    user.save()
    guests[0].login(username="alice", password="password")
    address = f"/files/{replies[0].json()['id']}"
    assert [guest.get(address).status_code for guest in guests[:2]] == [200, 404]


def test_an_upload_stays_in_its_scope_and_a_writer_may_reuse_what_a_conversation_has(install, user):
    install(type("Shared", (api.Assistant,), {"can": lambda *_: True}))
    bob, file = User.objects.create(username="bob"), uploads.save(Caller(user, "acme"), text())
    assert refusal(ask, user, files=[file], scope="globex") == (404, "not_found")
    first = ask(user, files=[file.id], scope="acme")
    assert refusal(ask, bob, files=[file], scope="acme") == (404, "not_found")
    edit = ask(bob, files=[file], scope="acme", conversation_id=first.conversation_id, parent_id=None)
    assert edit.snapshot()["files"] == first.snapshot()["files"] != []


def test_python_may_repeat_itself(user, tmp_path):
    (path := tmp_path / "a.txt").write_text("words")
    with path.open() as opened:
        assert len({ask(user, files=[each], idempotency_key="key").id for each in (path, opened)}) == 1
    assert refusal(ask, user, files=[text()], idempotency_key="key") == (422, "idempotency_mismatch")
    assert refusal(ask, user, files=[str(path)]) == (404, "not_found")


def test_exports_and_the_replay_name_the_files(user, client, tmp_path):
    session = ask(user, "", files=[text("[a].txt")])
    client.force_login(user)
    markdown, whole = (
        client.get(f"/c/{session.conversation_id}/export.{kind}").text for kind in ("md", "json")
    )
    assert "## You\n\n- \\[a\\]" in markdown
    assert json.loads(whole)["sessions"][0]["files"] == session.snapshot()["files"]
    (exported := tmp_path / "log.jsonl").write_text("".join(log_file.lines(session.id)))
    for source in (session.id, exported):
        call_command("replay_session", str(source), stdout=(printed := io.StringIO()))
        assert printed.getvalue().startswith("[attached: [a].txt (text/plain, 5 bytes)]\n")
