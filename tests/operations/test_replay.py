"""`replay_session` on stored logs and on files."""

import io
import json
import random
import re
import time
import unicodedata
import uuid
import zipfile
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.management.terminal import Transcript
from sessions_app.models import Conversation, Event, Session
from sessions_app.protocol.events import Cancelled, Error, Record, TextDelta
from sessions_app.store import retention
from tests.support import bulk

from .logs import EVENTFUL, INTERRUPTED, ended, live, page_of, saying
from .staff import act

pytestmark = pytest.mark.django_db

TRANSCRIPT = """\
[reasoning]
Look it up.
[answer]
Checking 上海. 
[calling get_weather {"city":"上海","big":1152921504606846977,"small":1e-7}]
[get_weather ok: 18°C]
[recovered by a new producer]
It is mild.
[cut off: the model reached its length limit]
"""  # noqa: W291
HOSTILE = "a\x1b]0;title\x07b\x9b2Jc\rd\u202eevil\u2066e\x08\x7f\u2028"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def replay(*args, stdout=None):
    stdout, stderr = stdout or io.StringIO(newline=""), io.StringIO()
    call_command("replay_session", *map(str, args), stdout=stdout, stderr=stderr)
    return stdout.getvalue(), stderr.getvalue()


@pytest.fixture
def session():
    return ended(EVENTFUL)


@pytest.fixture
def exported(session, client, django_user_model):
    client.force_login(django_user_model.objects.create(username="root", is_staff=True, is_superuser=True))
    return client.get(page_of(session, "export/")).getvalue().decode()


def test_text_is_the_answer_with_the_rest_in_brackets(session):
    assert replay(session) == (TRANSCRIPT, "")
    assert replay(f" {session.id.hex.upper()}\n")[0] == TRANSCRIPT
    assert replay(ended(saying("one ", "two")))[0] == "one two\n"


@pytest.mark.parametrize(
    ("ending", "line"), [(Cancelled, "[cancelled]"), (Error, "[failed (busy): It was busy.]")]
)
def test_text_says_how_an_answer_ended(ending, line):
    *begun, (_, done) = saying("Half")
    last = Cancelled(done.usage) if ending is Cancelled else Error("It was busy.", "busy", done.usage)
    assert replay(ended([*begun, (1, last)]))[0] == f"Half\n{line}\n"


RUN = """\
[asking: Why?]
[answered by ann: "broken"]
[asking approval for refund {"amount":200}]
[calling refund {"amount":200}, approved by maria]
[refund ok: sent]
Refunded
[resumed after an interruption]
 in full.
[retrying: {"seconds":5,"code":"overloaded"}]
[falling back to the model small]
[output: {"refunded":true}]
[asking approval for mail {}]
[asking: More?]
[mail did not run: nobody decided]
[nobody answered]
[cancelled by root]
"""


def test_a_run_tells_of_its_questions_and_interruptions(settings):
    session = ended(INTERRUPTED)
    assert replay(session, "--verify") == (RUN, "Verified 18 events: no faults.\n")
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 0}
    list(retention.prune())
    saved = replay(session)[0].splitlines()
    assert "Refunded in full." in saved
    assert {line for line in RUN.splitlines() if re.search("answer|decided|by |output|back", line)} < set(
        saved
    )


def test_the_start_of_an_id_or_an_address_is_enough(session):
    for source in (session.id.hex[:8], f"https://example.com{page_of(session)}"):
        assert replay(source)[0] == TRANSCRIPT
    twin = live(id=uuid.UUID(session.id.hex[:8].ljust(32, "0")))
    with pytest.raises(CommandError, match=f"Several sessions begin with .*{twin}"):
        replay(session.id.hex[:8])
    with pytest.raises(CommandError, match="neither a session's id nor a file"):
        replay(f"missing/session-{session}.jsonl")


def test_an_archive_plays_each_log_past_a_damaged_one(session, admin_client, tmp_path):
    other = ended(saying("other"), days_ago=1)
    (path := tmp_path / "sessions.zip").write_bytes(act(admin_client, "export", session, other).getvalue())
    both = f"[session-{session}.jsonl]\n{TRANSCRIPT}[session-{other}.jsonl]\nother\n"
    assert replay(path, "--verify")[0] == both
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("bad.jsonl", "Dear support")
    with pytest.raises(CommandError, match="1 of the 3 logs had faults"):
        replay(path, stdout=(stdout := io.StringIO()))
    assert stdout.getvalue().startswith(both)


def test_a_damaged_log_keeps_its_readable_text_also_when_exported(admin_client, tmp_path):
    session = ended(saying("one ", "two ", "three ", "four"))
    event(session, 3).delete()
    event(session, 4).update(data="{oops")
    (path := tmp_path / "log").write_bytes(admin_client.get(page_of(session, "export/")).getvalue())
    for source in (session, path):
        assert replay(source)[0] == "one \n[event 4 cannot be read]\nfour\n"
        with pytest.raises(CommandError, match="damaged: event "):
            replay(source, "--verify")


def test_an_export_of_release_0_1_plays():
    played = replay(Path(__file__).with_name("export-0.1.jsonl"), "--verify")
    assert played == (TRANSCRIPT, "Verified 10 events: no faults.\n")


def test_after_starts_behind_the_cursor(session):
    lines = replay(session, "--format=jsonl", "--after=7")[0].splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["8", "9", "10"]
    assert replay(session, "--after=10") == ("", "")
    with pytest.raises(CommandError, match="beyond the log, which has 10 events"):
        replay(session, "--after=11")


def test_only_speed_waits_and_it_keeps_the_original_gaps(session, monkeypatch):
    clock, printed_at = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    replay(session)
    assert clock == [0]
    stdout = io.StringIO()
    stdout.write = lambda text: text and printed_at.append(round(clock[0], 3))
    replay(session, "--speed=2", "--format=jsonl", stdout=stdout)
    assert printed_at == [0, 0.2, 0.25, 0.3, 1.05, 1.15, 6.65, 6.8, 7.15, 7.2]
    shown = replay(session, "--speed=1")[0]
    assert "withdrawn words\n[recovered by a new producer, which withdrew the unfinished text above]" in shown


@pytest.mark.parametrize("option", ["--speed=0", "--speed=nan", "--speed=fast", "--after=-1", "--after=1.5"])
def test_a_bad_option_is_named(session, option):
    with pytest.raises(CommandError, match=option.partition("=")[0]):
        replay(session, option)


def test_an_unknown_or_deleted_session_is_named(session, tmp_path):
    Conversation.objects.update(hidden=True)
    with pytest.raises(CommandError, match=f"There is no session {session}"):
        replay(session)
    for source in ("nonsense", tmp_path):
        with pytest.raises(CommandError, match="neither a session's id nor a file"):
            replay(source)


def test_a_live_log_prints_so_far_and_verifies():
    out, err = replay(live(TextDelta("so far")), "--verify")
    assert out == "so far\n"
    assert "stops at event 2" in err
    assert "no faults" in err


def test_a_pruned_session_prints_its_saved_answer_and_says_so(session, settings, admin_client, tmp_path):
    settings.UNBROKEN = {"KEEP_EVENTS_DAYS": 0}
    list(retention.prune())
    out, err = replay(session, "--verify")
    assert out == TRANSCRIPT.replace("[recovered by a new producer]\n", "")
    assert "pruned" in err
    (path := tmp_path / "log").write_bytes(admin_client.get(page_of(session, "export/")).getvalue())
    assert replay(path, "--verify") == (out, err)
    with pytest.raises(CommandError, match="pruned"):
        replay(session, "--format=sse")


@pytest.mark.parametrize("form", ["text", "jsonl", "sse"])
def test_no_control_sequence_reaches_a_terminal(form):
    hostile = [
        *saying(HOSTILE)[:-1],
        (1, bulk.events.ToolStart("c", HOSTILE, {HOSTILE: HOSTILE})),
        (1, bulk.events.ToolResult("c", "ok", HOSTILE)),
        (1, Error(HOSTILE, HOSTILE, bulk.events.Usage(1, 1))),
    ]
    out = replay(ended(hostile), f"--format={form}", stdout=Terminal(newline=""))[0]
    assert out.replace("\n", "").isprintable()
    if form != "text":
        assert json.loads(re.findall(r"\{.*\}", out)[1])["delta"] == HOSTILE


@settings(max_examples=60)
@given(
    st.lists(
        st.text(st.one_of(st.sampled_from("\r\n\x1b\x9b\u202e"), st.characters(codec="utf-8")), min_size=1)
    )
)
def test_text_is_harmless_and_does_not_depend_on_how_deltas_are_cut(deltas):
    def shown(pieces):
        transcript = Transcript()
        return "".join(transcript.of_record(Record.of(2, TextDelta(piece))) for piece in pieces)

    assert shown(deltas) == shown(["".join(deltas)])
    assert not any(unicodedata.category(each) == "Cc" for each in set(shown(deltas)) - {"\n", "\t"})


def event(session, number):
    return Event.objects.filter(session=session, number=number)


def row(session):
    return Session.objects.filter(id=session.id)


DAMAGE = {
    "event 3 is missing": lambda session: event(session, 3).delete(),
    "no terminal event": lambda session: event(session, 10).delete(),
    "the log is empty": lambda session: session.events.all().delete(),
    "event 8 cannot be read": lambda session: event(session, 8).update(data="{oops"),
    "stored as 'start'": lambda session: event(session, 8).update(type="start"),
    "differs from the log in parts": lambda session: event(session, 9).update(
        data='{"type":"text_delta","delta":"wild."}'
    ),
    "keeps 6, not 5": lambda session: event(session, 7).update(data='{"type":"recovered","keep":"6"}'),
    "follows the terminal event": lambda session: Event.objects.create(
        session=session, number=11, at=0, type="cancelled", data='{"type":"cancelled"}'
    ),
    "its fold in text": lambda session: row(session).update(text="other"),
    "its fold in phase": lambda session: row(session).update(phase="failed"),
    "no fold was saved": lambda session: row(session).update(answer=""),
    "saved fold cannot be read": lambda session: row(session).update(answer="{"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_verify_names_each_fault(session, fault):
    assert "10 events: no faults" in replay(session, "--verify")[1]
    DAMAGE[fault](session)
    with pytest.raises(CommandError, match=fault):
        replay(session, "--verify")


def test_varied_logs_verify():
    rng = random.Random(7)
    for _ in range(40):
        assert "no faults" in replay(ended(bulk.script(rng, "small", "zh")), "--verify")[1]


SAVED_AS = {
    "as it is": lambda text: text.encode(),
    "CRLF and a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "stray space": lambda text: ("\n " + text.replace("\n", " \n\n\t")).encode(),
    "rewritten": lambda text: "\n".join(json.dumps(json.loads(line)) for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_file_plays_like_its_session_without_a_query(
    session, exported, saved, tmp_path, django_assert_num_queries
):
    frames, bare = replay(session, "--format=sse")[0], replay(session, "--format=jsonl")[0]
    for text in (exported, bare):
        (path := tmp_path / "日志.jsonl").write_bytes(SAVED_AS[saved](text))
        with django_assert_num_queries(0):
            assert replay(path, "--verify", "--follow") == (TRANSCRIPT, "Verified 10 events: no faults.\n")
            assert replay(path, "--format=sse")[0] == frames


BROKEN = {
    "line 11: ": lambda text: text[:-20],
    "holds 9 of its 10 events": lambda text: text[: text.rindex('{"id"')],
    "line 4: event 4 follows event 2": lambda text: re.sub(r'\{"id":"3".*\n', "", text),
    "line 12: ": lambda text: text * 2,
    "line 1: ": lambda text: "Dear support,\n" + text,
    "holds no events": lambda text: "",
    "not Unicode": lambda text: text.encode("gb18030"),
    "event 9 cannot be read": lambda text: text.replace('"delta":"mild."', '"delta":5'),
    "differs from the log": lambda text: text.replace('"delta":"mild."', '"delta":"wild."'),
    "line 2: ": lambda text: text.replace('{"id":"1"', '{"x":' + "[" * 100_000 + '"id":"1"'),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_damaged_file_is_named(exported, fault, tmp_path):
    content = BROKEN[fault](exported)
    (path := tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(CommandError, match=f"damaged.*{fault}"):
        replay(path, "--verify")


@pytest.mark.parametrize("value", [None, 5, [], {}, "x", True])
def test_any_value_in_a_files_header_is_survived(exported, value, tmp_path):
    header, *events = exported.splitlines()
    for name in json.loads(header)["session"]:
        changed = json.loads(header)
        changed["session"][name] = value
        (path := tmp_path / "log").write_text("\n".join([json.dumps(changed), *events]))
        try:
            assert replay(path, "--verify")[0] == TRANSCRIPT
        except CommandError as error:
            assert "damaged" in str(error)
