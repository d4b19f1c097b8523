"""A strict chat-completions server that says what a test tells it to.

A script is a list. A string is a chunk of text, a dict a whole chunk, bytes are sent as they are,
a number is a pause in seconds, a `threading.Event` holds the reply until it is set, and `Status`
(first) refuses the request. A function gives a script for the request's body.
Scripts are found by the prompt, so tests can share one server.
On any other path it plays the script without judging the request, to stand in for other APIs.
"""

import json
import re
import select
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(delta=None, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields}


def call(name, arguments=None, call_id="call_1", index=0):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    function = {"name": name, "arguments": text}
    return chunk({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]})


DONE = b"data: [DONE]\n\n"
STOP = chunk(finish="stop")
CALLS = chunk(finish="tool_calls")
SILENCE = threading.Event()  # never set


@dataclass
class Status:
    code: int
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    hung_up: threading.Event = field(default_factory=threading.Event)  # by the client, mid-reply


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def history_fault(messages):
    """What a strict server would refuse in these messages, or None."""
    open_calls, seen, before = set(), set(), None
    for message in messages:
        role = message["role"]
        if role == "tool":
            if not message["content"]:
                return "an empty tool result"
            if message["tool_call_id"] not in open_calls:
                return "a tool result without its call"
            open_calls.remove(message["tool_call_id"])
        elif open_calls:
            return "a tool call without its result"
        elif role == before or (before, role) == ("tool", "user"):
            return f"a {role} message after a {before} message"
        elif not text_of(message).strip() and not message.get("tool_calls"):
            return f"an empty {role} message"
        for each in message.get("tool_calls", []):
            if not re.fullmatch(r"[\w-]{1,64}", each["function"]["name"], re.ASCII) or not each["id"]:
                return "a call without a valid name or id"
            if each["id"] in seen:
                return "a call id used twice"
            try:
                json.loads(each["function"]["arguments"]).keys()
            except ValueError, AttributeError:
                return "arguments that are not a JSON object"
            seen.add(each["id"])
            open_calls.add(each["id"])
        before = role
    return "a tool call without its result" if open_calls else None


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024
    takes_prefill = False  # so that a try at going on from a cut reply uses up no script

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"MODEL": "scripted", "BASE_URL": self.url}
        self.scripts, self.requests = {}, {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def script(self, *replies):
        """Return a prompt whose requests get these replies in turn; the last one repeats."""
        prompt = f"prompt {uuid.uuid4()}"
        self.scripts[prompt], self.requests[prompt] = replies, []
        return prompt


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, dict(self.headers), body)
        if self._is_chat and body["messages"][-1]["role"] == "assistant" and not self.server.takes_prefill:
            self._play(
                [Status(400, {"error": {"message": "The conversation must end with a user message."}})]
            )
            return
        prompt = self._prompt(body)
        earlier = self.server.requests.setdefault(prompt, [])
        replies = self.server.scripts.get(prompt, [["Hello.", STOP, DONE]])
        script = replies[min(len(earlier), len(replies) - 1)]
        script = script(body) if callable(script) else script
        earlier.append(request)
        if self._is_chat and (fault := history_fault(body["messages"])):
            script = [Status(400, {"error": {"message": fault}})]
        try:
            self._play(script)
        except OSError:
            request.hung_up.set()

    @property
    def _is_chat(self):
        return "/chat/completions" in self.path

    def _prompt(self, body):
        if not self._is_chat:
            return re.findall(r"prompt [-0-9a-f]{36}", json.dumps(body))[-1]
        asked = next(text_of(each) for each in reversed(body["messages"]) if each["role"] == "user")
        prompt = asked[-len(f"prompt {uuid.uuid4()}") :]
        return prompt if prompt in self.server.scripts else asked

    def _play(self, script):
        began = False
        for item in script:
            if isinstance(item, threading.Event):
                self._hold(item)
            elif isinstance(item, int | float):
                time.sleep(item)
            elif isinstance(item, Status):
                began = self._begin(item.code, {"Content-Type": "application/json", **item.headers})
                self.wfile.write(
                    (item.body if isinstance(item.body, str) else json.dumps(item.body)).encode()
                )
            else:
                if not began:
                    began = self._begin(200, {"Content-Type": "text/event-stream"})
                item = chunk({"content": item}) if isinstance(item, str) else item
                self.wfile.write(
                    item if isinstance(item, bytes) else f"data: {json.dumps(item)}\n\n".encode()
                )

    def _begin(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return True

    def _hold(self, gate):
        while not gate.wait(0.05):  # seldom, since a test may hold hundreds
            if select.select([self.connection], [], [], 0)[0]:
                raise ConnectionError

    def log_message(self, *args):
        pass
