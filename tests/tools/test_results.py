"""A tool that ran is `ok`, however hard its result is to encode."""

import asyncio
import collections
import dataclasses
import datetime
import enum
import itertools
import uuid
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pytest
from django.utils.translation import gettext_lazy

from sessions_app.tools import ToolError
from sessions_app.tools.outcome import failed, succeeded, succeeded_async


class Mute(Exception):
    def __str__(self):
        raise RuntimeError("key sk-123")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Box:
    content: object


class Account(pydantic.BaseModel):
    since: datetime.date = datetime.date(2024, 2, 29)
    note: object = None
    key: str = pydantic.Field("sk-123", exclude=True)


def circle():
    items = [1]
    items.append({"again": items})
    return items


def breaking():
    yield 1
    raise OSError("key sk-123")


RESULTS = [
    (circle, '[1,{"again":"[circular]"}]'),
    (lambda: [[1]] * 2, "[[1],[1]]"),
    (lambda: [float("nan"), -float("inf"), Decimal("1.10")], '["NaN","-Infinity","1.10"]'),
    (lambda: [b"text", b"\xff\xd8"], '["text","[2 bytes of binary data]"]'),
    (lambda: {"a\ud83c": "\0b"}, '{"a\ufffd":"\ufffdb"}'),
    (lambda: "a\ud83c", "a\ufffd"),
    (lambda: {1: "a", "1": "b", (2, 3): "c"}, '{"1":"a","1 (2)":"b","2,3":"c"}'),
    (lambda: (n for n in range(2)), "[0,1]"),
    (breaking, '[1,"[generator could not be read: OSError]"]'),
    (lambda: {"id": 7, "of": Mute()}, '{"id":7,"of":"[Mute could not be read: RuntimeError]"}'),
    (lambda: [{"a": 1}.keys(), collections.deque([Colour.RED]), {2}], '[["a"],["red"],[2]]'),
    (lambda: Box([gettext_lazy("Tea"), PurePosixPath("/a")]), '{"content":["Tea","/a"]}'),
    (Account, '{"since":"2024-02-29","note":null}'),
    (lambda: Account(note=b"\xff"), '{"since":"2024-02-29","note":"[1 bytes of binary data]"}'),
    (lambda: 10**5000, f'"1{"0" * 5000}"'),
]


@pytest.mark.parametrize(("make", "output"), RESULTS, ids=[output[:30] for _, output in RESULTS])
async def test_any_result_becomes_text(make, output):
    for outcome in succeeded(make()), await succeeded_async(make()):
        assert (outcome.status, outcome.output) == ("ok", output)


def test_the_run_gets_the_result_as_json():
    assert succeeded({"on": datetime.date(2024, 2, 29)}).value == {"on": "2024-02-29"}


def test_an_endless_deep_or_exploding_result_is_cut():
    deep, doubling = [], []
    for _ in range(5000):
        deep = [deep]
    for _ in range(60):
        doubling = [doubling, doubling]
    assert "[nested too deeply]" in succeeded(deep).output
    for result in itertools.count(), doubling:
        outcome = succeeded(result)
        assert (outcome.status, len(outcome.output) <= 2**18) == ("ok", True)
        assert outcome.output.endswith("[Cut off: there is more.]")


async def test_an_async_tool_may_return_what_it_should_have_awaited():
    async def numbers():
        yield 1
        yield 2

    assert (await succeeded_async(numbers())).output == "[1,2]"
    assert (await succeeded_async(asyncio.sleep(0, "late"))).output == "late"


async def test_a_stop_while_the_result_is_read_does_not_deny_that_the_tool_ran():
    async def stuck():
        reading.cancel()
        yield await asyncio.Future()

    reading = asyncio.create_task(succeeded_async(stuck()))
    assert (await reading).status == "ok"


def test_an_error_that_cannot_be_printed_is_still_an_outcome():
    outcome = failed("refund", ToolError(Mute()), uuid.uuid4())
    assert (outcome.status, outcome.output) == ("error", "[ToolError could not be read: RuntimeError]")
