"""A new reply joins a cut text only if it is seen to belong."""

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from sessions_app.runtime.asking.seam import Proof, Seam, Unproven, last_words

from .support import pieces_of

WORDS = ["the ", "cat", " sat", ".", "\n\n", " ", "猫", "坐着。", "ذهب ", "🎉", "la "]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=40).map("".join)
SEEN = st.sampled_from([Proof.RETELLING, Proof.GOING_ON, Proof.NEW_WORD])
SAID = "Tides rise twice a day, because the Moon pulls on the oce"
MORE = " And so on."


def joined(said, proof, pieces, with_calls=False):
    seam = Seam(said, proof)
    return said + "".join(map(seam.feed, pieces)) + seam.end(with_calls)


@given(TEXTS, TEXTS, SEEN, st.data())
def test_a_reply_that_repeats_everything_gives_the_unbroken_text(said, rest, proof, data):
    assume(said.strip())
    whole = said + rest + MORE
    assert joined(said, proof, data.draw(pieces_of(whole))) == whole


@given(TEXTS, TEXTS, st.data())
def test_a_reply_from_the_last_words_on_gives_the_unbroken_text(said, rest, data):
    assume(said.strip())
    whole = said + rest + MORE
    prefix = said.rstrip().removesuffix(last_words(said)).rstrip()
    assert joined(said, Proof.GOING_ON, data.draw(pieces_of(whole[len(prefix) :]))) == whole


@given(TEXTS, TEXTS, st.booleans(), st.data())
def test_a_server_that_is_known_to_go_on_gives_the_unbroken_text(said, rest, echoes, data):
    said = "Well" + said
    whole = said + rest + "!"
    reply = whole if echoes else whole[len(said.rstrip()) :]
    assert joined(said, Proof.NONE, data.draw(pieces_of(reply))) == whole


@given(TEXTS, TEXTS, SEEN)
@example("la " * 9, "la " * 5 + MORE, Proof.GOING_ON)
def test_whatever_is_let_through_follows_words_that_end_the_text_and_nothing_else(said, reply, proof):
    assume(said.strip())
    try:
        new = joined(said, proof, reply).removeprefix(said)
    except Unproven:
        return
    repeated = reply.removesuffix(new).strip()
    assert said.strip().endswith(repeated)
    assert repeated == said.strip() or len(repeated.encode()) >= 12
    assert said.strip().find(repeated) == len(said.strip()) - len(repeated)


@pytest.mark.parametrize(
    "reply",
    [
        "ans. That is why.",
        "oceans. That is why.",
        "Tides rise twice a day, as the Moon pulls on the oceans. That is why.",
        "Sure: the Moon pulls on the oceans. That is why.",
        SAID[:30],
        SAID,
        SAID + ".",
        SAID + "ans.",
        "",
    ],
)
def test_another_answer_or_a_mere_repeat_writes_nothing(reply):
    seam, written = Seam(SAID, Proof.NEW_WORD), []
    with pytest.raises(Unproven):
        written.extend(map(seam.feed, reply))
        seam.end(with_calls=False)
    assert not any(written)


def test_a_known_server_may_add_nothing_only_where_an_answer_can_end():
    assert joined("That is all.", Proof.NONE, []) == "That is all."
    with pytest.raises(Unproven):
        joined(SAID, Proof.NONE, [])


def test_a_tool_call_is_going_on():
    assert joined(SAID, Proof.NEW_WORD, [SAID, "ans."], with_calls=True) == SAID + "ans."


def test_a_text_without_spaces_goes_on():
    said = "潮汐每天涨落两次，因为月球"
    assert joined(said, Proof.NEW_WORD, "次，因为月球吸引海水") == said + "吸引海水"
