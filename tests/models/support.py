import uuid

from hypothesis import strategies as st

from tests.support.model_server import CALLS, DONE, STOP, call

KEY = "sk-test-0123456789/abcdef"
TOOLS = ["tests.models.sample_tools"]
FINE = ["Fine.", STOP, DONE]


def calling(*calls):
    """A reply that makes these calls, each a name and its arguments."""
    return [*(call(*each, call_id=f"c{n}", index=n) for n, each in enumerate(calls)), CALLS, DONE]


def results(answer):
    return [(part["status"], part["output"]) for part in answer["parts"] if part["type"] == "tool"]


def usage(sent, written, **more):
    return {"choices": [], "usage": {"prompt_tokens": sent, "completion_tokens": written, **more}}


def goes_on(client, model, session, /, **fields):
    """Check that the strict server accepts the next message, and return the messages that it got."""
    prompt = model.script(FINE)
    answer = client.answer(client.follow_up(session, prompt, **fields))
    assert (answer["error"], answer["text"]) == (None, "Fine.")
    return model.requests[prompt][0].body["messages"]


class Mark:
    """A file to which a sample tool adds a character each time it runs."""

    def __init__(self, server):
        self.name = uuid.uuid4().hex
        self.path = server.site.folder / self.name

    def runs(self):
        return len(self.path.read_text()) if self.path.exists() else 0

    def stopped(self):
        return self.path.with_suffix(".stopped").exists()


def pieces_of(text):
    """Every way in which a stream can split a text."""
    cuts = st.lists(st.integers(0, len(text))).map(sorted)
    return cuts.map(lambda cuts: [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)])
