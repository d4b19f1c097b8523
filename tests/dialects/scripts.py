"""What the scripted model says in these tests."""

import threading

from tests.support.model_server import CALLS, DONE, STOP, call, chunk


def reasoning(text):
    return chunk({"reasoning_content": text})


def says(*items):
    return [*items, STOP, DONE]


def calls(*items):
    return [*items, CALLS, DONE]


def held(model):
    """A prompt whose answer, `One two`, stops halfway until the gate is set."""
    gate = threading.Event()
    return model.script(says("One ", gate, "two")), gate


def with_tool(model):
    usage = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 7}}
    return model.script(
        [reasoning("Hm."), "Adding.", call("add", {"a": 1, "b": 2}), CALLS, usage, DONE],
        ["It is ", "3 好🎉", STOP, usage, DONE],
    )


def with_refunds(model, *ending):
    """Two calls to approve, with one between them that needs no approval."""
    step = [
        call("refund", {"order": 1}, "a", 0),
        call("add", {"a": 1, "b": 2}, "b", 1),
        call("refund", {"order": 2}, "c", 2),
    ]
    return model.script(calls("May I?", *step), says(*(ending or ["Done."])))


def failing(model):
    return model.script(["Half", {"choices": [], "error": {"message": "The model is busy."}}])


def cut_off(model):
    return model.script(["Half", chunk(finish="length"), DONE])


def history(model, prompt):
    """What the model was last told when it got this prompt."""
    return [message["content"] for message in model.requests[prompt][-1].body["messages"]]
