"""Reasoning between tags, however the text is split."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.protocol.events import ReasoningDelta, TextDelta
from sessions_app.providers.tags import TAGS, ReasoningTags

from .support import pieces_of


def sort(pieces):
    tags = ReasoningTags()
    deltas = [delta for piece in pieces for delta in tags.feed(piece)] + tags.flush()
    return tuple("".join(d.delta for d in deltas if type(d) is kind) for kind in (ReasoningDelta, TextDelta))


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        *((f"{opening}Hm.{closing}It is 42.", "Hm.", "It is 42.") for opening, closing in TAGS.items()),
        ("\n<think>\n\n</think>\n\nYes", "", "Yes"),
        ("<think>a < b </th", "a < b </th", ""),
        ("Use <think>this</think>.", "", "Use <think>this</think>."),
        ("<thead>", "", "<thead>"),
        (" <th", "", " <th"),
    ],
)
def test_only_a_tag_at_the_start_begins_reasoning(written, reasoning, text):
    assert sort([written]) == sort(written) == (reasoning, text)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "th", " ", "\n", "字"])).map("".join), st.data())
def test_the_split_makes_no_difference(written, data):
    assert sort(data.draw(pieces_of(written))) == sort([written])
