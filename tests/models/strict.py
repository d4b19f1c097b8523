"""A chat-completions server that takes on the rules of one provider or another, and has a small context.

The path chooses the rules, and the prompt's last line chooses the reply: `say N` for N bytes of text,
`fetch N` for a call of the tool that gives N bytes. Anything else is answered "Fine."
"""

# ruff: noqa: RET503 (a check that finds no fault returns nothing)

import json
import re
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer

from tests.support.model_server import CALLS, DONE, STOP, Status, _Handler, call, chunk, history_fault

from .support import usage

FORBIDDEN = "forbidden"


def no(message, status=400, **fields):
    return Status(
        status, {"error": {"message": message, **fields}}, {"Retry-After": "0"} if status > 428 else {}
    )


def calls_in(body):
    return [each for message in body["messages"] for each in message.get("tool_calls", [])]


def nodes(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] * isinstance(value, dict) + [node for each in inner for node in nodes(each)]


def sent(body, name):
    return any(name in message for message in body["messages"])


def openai(body):
    if "max_tokens" in body:
        return no("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if "temperature" in body:
        return no("Unsupported value: 'temperature' does not support 0.5 with this model.")
    if len(body.get("tools", ())) > 3:
        return no("Invalid 'tools': array too long. Expected an array with maximum length 3.")
    if any(node.get("type") == "array" and "items" not in node for node in nodes(body.get("tools"))):
        return no("Invalid schema for function: array schema missing items.")
    if any(len(each["id"]) > 40 for each in calls_in(body)):
        return no("Invalid 'messages[1].tool_calls[0].id': string too long. Expected a maximum length 40.")


def mistral(body):
    for name in ("stream_options", "reasoning_content", "extra_content"):
        if any(name in node for node in nodes(body)):
            place = ["body", name] if name in body else ["body", "messages", 1, "assistant", name]
            detail = [{"loc": place, "msg": "Extra inputs are not permitted", "input": body}]
            return Status(422, {"object": "error", "message": {"detail": detail}})
    if not all(re.fullmatch("[a-zA-Z0-9]{9}", each["id"]) for each in calls_in(body)):
        return no("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")


def gemini(body):
    if not all(re.match("[a-zA-Z_]", each["function"]["name"]) for each in body.get("tools", ())):
        return no("Invalid function name. Must start with a letter or an underscore.")
    if any(node.keys() & {"additionalProperties", "anyOf"} for node in nodes(body.get("tools"))):
        return no("Unknown name \"anyOf\" at 'tools[0].function_declarations[0].parameters'")
    if not all("extra_content" in each for each in calls_in(body)):
        return no("Function call is missing a thought_signature in functionCall parts.")


def deepseek(body):
    if not all("reasoning_content" in each for each in body["messages"] if each.get("tool_calls")):
        return no("The `reasoning_content` in the thinking mode must be passed back to the API.")


def anthropic(body):
    if any(message["content"] == "" for message in body["messages"]):
        return no("messages: text content blocks must be non-empty")
    if not all(re.fullmatch(r"[\w-]+", each["id"]) for each in calls_in(body)):
        return no("messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")


def dashscope(body):
    if FORBIDDEN in json.dumps(body["messages"]):
        return no("<400> InternalError.Algo.DataInspectionFailed", code="data_inspection_failed")


def groq(body):
    if sent(body, "reasoning_content"):
        return no("'messages.2' : property 'reasoning_content' is unsupported")


def gemma(body):
    if "tools" in body or calls_in(body):
        return no("registry.ollama.ai/library/gemma3:latest does not support tools")
    if body["messages"][0]["role"] == "system":
        return no("System role not supported", 500)


def taciturn(body):
    if sent(body, "reasoning_content") or any(len(each["id"]) > 9 for each in calls_in(body)):
        return Status(400)


@dataclass
class Rules:
    check: Callable = lambda body: None
    too_large: Status = field(default_factory=lambda: Status(400))
    call_id: str = "functions.fetch:0 of a model with very long ids".replace(" ", "_")
    context: int = 2000
    counts: bool = True  # it reports usage


PROVIDERS = {
    "openai": Rules(openai, no("Request too large on tokens per min: Limit 2000, Requested 9999.", 429)),
    "mistral": Rules(mistral, no("Too large for model with 2000 maximum context length"), "Ab3dEf7hI"),
    "gemini": Rules(gemini, no("The input token count exceeds the maximum number of tokens allowed (2000)")),
    "deepseek": Rules(deepseek, no("This model's maximum context length is 2000 tokens.")),
    "anthropic": Rules(anthropic, no("prompt is too long: 9999 tokens > 2000 maximum")),
    "dashscope": Rules(dashscope, no("<400> Range of input length should be [1, 2000]")),
    "groq": Rules(groq, Status(413, "<html>Request Entity Too Large</html>")),
    "gemma": Rules(gemma, no("something went wrong", 500)),
    "taciturn": Rules(taciturn, counts=False),
}


def tokens_in(body):
    """Digits and other scripts cost far more than three bytes a token would have it."""
    text = json.dumps([[m.get("content"), m.get("tool_calls")] for m in body["messages"]], ensure_ascii=False)
    dear = sum(character.isdigit() or not character.isascii() for character in text)
    return dear + (len(text) - dear + len(json.dumps(body.get("tools")))) // 4


class StrictServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Strict)
        self.rules, self.accepted, self.refused = {}, [], []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def entry(self, rules, **fields):
        """At an address of its own, so that nothing is known of it yet."""
        self.rules[path := uuid.uuid4().hex] = rules
        return {"BASE_URL": f"http://127.0.0.1:{self.server_port}/{path}/v1", **fields}


class _Strict(_Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rules, tokens = self.server.rules[self.path.split("/")[1]], tokens_in(body)
        refusal = no(fault) if (fault := history_fault(body["messages"])) else rules.check(body)
        refusal = refusal or (rules.too_large if tokens > rules.context else None)
        (self.server.refused if refusal else self.server.accepted).append(body)
        counts = [usage(tokens, 5)] if rules.counts else []
        self._play([refusal] if refusal else [*self._reply(body, rules), *counts, DONE])

    def _reply(self, body, rules):
        last = body["messages"][-1]
        if body["messages"][0]["content"].startswith("Summarise"):
            return [f"Told of {', '.join(dict.fromkeys(re.findall('topic-[a-z]', last['content'])))}.", STOP]
        match last["content"].splitlines()[-1].split():
            case ["say", size]:
                return ["word " * (int(size) // 5), STOP]
            case ["fetch", size] if "tools" in body:
                asked = call("fetch", {"size": int(size)}, rules.call_id)
                return [chunk({"reasoning_content": "Hm."}), "\n\n", asked, CALLS]
            case ["balk"]:
                return [FORBIDDEN, chunk(finish="refusal")]
        return ["Fine.", STOP]
