"""The real clients, set up as the manual says. The JavaScript ones live in one Node process."""

import fcntl
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from openai import DefaultHttpxClient, OpenAI

from tests.support.manual import examples
from tests.support.seed import token_of
from tests.support.waiting import program

HERE = Path(__file__).parent


def _install():
    lock, installed = HERE / "package-lock.json", HERE / "node_modules/.installed"
    with (HERE / "package.json").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # other test processes may be installing too
        if not installed.exists() or installed.read_bytes() != lock.read_bytes():
            command = [program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(command, cwd=HERE, check=True)
            shutil.copy(lock, installed)


class Node:
    def __init__(self, folder):
        node = program("node")
        _install()
        (folder / "node_modules").symlink_to(HERE / "node_modules")
        for name in ("package.json", "driver.mjs"):
            shutil.copy(HERE / name, folder)
        for example in examples("front-ends.md", "js"):
            (folder / example.split()[1]).write_text(example)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        quiet = os.environ | {"DO_NOT_TRACK": "1", "COPILOTKIT_TELEMETRY_DISABLED": "true"}
        self.process = subprocess.Popen(
            [node, "driver.mjs"], cwd=folder, env=quiet, encoding="utf-8", **pipes
        )

    def run(self, code, **values):
        print(json.dumps({"code": code, "values": values}), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply.get("value")

    def close(self):
        self.process.kill()
        self.process.communicate()


def headers_of(user):
    return {"Authorization": f"Bearer {token_of(user)}"} if user else {}


class _Remote:
    """An object in Node, which its code knows as `it`."""

    def __init__(self, node, server, chat_id=None, user="alice"):
        self.node, self.server, self.user = node, server, user
        self.id, self._name = chat_id or f"chat/{uuid.uuid4()} 好", str(uuid.uuid4())
        self.run(self.OPEN, url=server.url, id=self.id, headers=headers_of(user))

    def run(self, code, **values):
        return self.node.run(code, name=self._name, **values)

    def reload(self):
        self.hang_up()
        return type(self)(self.node, self.server, self.id, self.user)

    def sees(self, text):
        self.run(f"await until(() => JSON.stringify({self.MESSAGES}).includes(text))", text=text)
        return self

    def ask(self, text):
        return self.send(text).settled()

    @property
    def messages(self):
        return self.run(f"return {self.MESSAGES}")


class Page(_Remote):
    """`useChat` in a mounted component."""

    OPEN = "kept[name] = await mount({ api: `${url}/ai-sdk/chat`, id, headers })"
    MESSAGES = "it.hook.messages"

    def call(self, method, *args):
        """Call the hook once its earlier request has ended, and do not wait for this one."""
        self.run("await it.resumed; it.resumed = it.hook[method](...args)", method=method, args=args)
        return self

    def send(self, text, **fields):
        return self.call("sendMessage", {"text": text, **fields})

    def decide(self, *verdicts, **fields):
        asked = [part for part in self.parts if part.get("state") == "approval-requested"]
        for part, approved in zip(asked, verdicts, strict=True):
            self.call(
                "addToolApprovalResponse", {"id": part["approval"]["id"], "approved": approved, **fields}
            )
        self.run(
            "await until(() => it.chat.error || !JSON.stringify(it.chat.messages).includes('-responded'))"
        )
        return self.settled()

    def stop(self):
        self.run("await it.hook.stop()")
        return self

    def hang_up(self):
        self.run("await it.chat.stop()")
        return self

    def settled(self):
        self.status, self.error = self.run(
            """await it.resumed;
            await until(() => ["ready", "error"].includes(it.chat.status)
                && it.hook.status === it.chat.status && it.hook.messages === it.chat.messages);
            const messages = it.chat.messages.filter((message) => message.parts.length);
            if (messages.length) await validateUIMessages({ messages });
            return [it.hook.status, it.hook.error?.message]"""
        )
        return self

    @property
    def parts(self):
        return self.messages[-1]["parts"]

    @property
    def phase(self):
        return self.messages[-1]["metadata"]["phase"]

    @property
    def said(self):
        return [line for message in self.messages for line in said_in(message)]


def said_in(message):
    """An AI SDK message in short."""
    lines = []
    for part in message["parts"]:
        if "text" in part:
            lines.append((message["role"] if part["type"] == "text" else "reasoning", part["text"]))
        elif "toolCallId" in part:
            lines.append(
                (part["type"], part["input"], part["state"], part.get("output", part.get("errorText")))
            )
    return lines


class Agent(_Remote):
    OPEN = """const agent = kept[name] = new UnbrokenAgent({ url: `${url}/ag-ui`, threadId: id, headers });
        agent.subscribe({ onEvent: ({ event }) => { agent.last = event } })"""
    MESSAGES = "it.messages"

    def call(self, method, *args):
        code = "it.ended = it[method](...args).then(() => null, (error) => error.payload ?? error.message)"
        self.run(code, method=method, args=args)
        return self

    def send(self, text, **parameters):
        self.run("it.addMessage({ id: crypto.randomUUID(), role: 'user', content })", content=text)
        return self.call("runAgent", parameters)

    def keep(self, messages):
        self.run("it.setMessages(messages)", messages=messages)
        return self

    def stop(self):
        self.run("await it.stop()")
        return self

    def hang_up(self):
        self.run("await it.detachActiveRun()")
        return self

    def settled(self):
        self.error, self.last = self.run("return [await it.ended, it.last]")
        return self

    @property
    def said(self):
        return said_by(self.messages)


class Copilot(Agent):
    """CopilotKit, with a tool of its own that gives `it.weather`, or throws without one."""

    OPEN = """const handler = async ({ city }) => {
            agent.asked.push(city);
            if (!agent.weather) throw new Error("No signal.");
            return agent.weather;
        };
        const parameters = z.object({ city: z.string() });
        const tools = [{ name: "weather", description: "Look outside.", parameters, handler }];
        const { agent, copilot } = await openCopilot({ url: `${url}/ag-ui`, threadId: id, headers, tools });
        kept[name] = Object.assign(agent, { copilot, asked: [], weather: { sky: "clear" } });
        copilot.subscribe({ onError: ({ error }) => { agent.failure = error.message } });
        agent.subscribe({ onEvent: ({ event }) => { agent.last = event } })"""

    def call(self, method, parameters=None):
        self.run(
            """it.failure = null;
            it.ended = it.copilot[method]({ agent: it, ...parameters }).then(() => it.failure)""",
            method=method,
            parameters=parameters or {},
        )
        return self


def said_by(messages):
    """AG-UI messages in short."""
    lines = []
    for message in messages:
        if message["role"] == "tool":
            lines.append((message.get("metadata", {}).get("status"), message["content"]))
        elif message.get("content") and message["role"] != "activity":
            lines.append((message["role"], message["content"]))
        for call in message.get("toolCalls", []):
            lines.append((call["function"]["name"], json.loads(call["function"]["arguments"])))
    return lines


def openai_of(server, user="alice"):
    """With strict validation, the client checks each reply and event against the API's types."""
    return OpenAI(
        base_url=f"{server.url}/v1",
        api_key=token_of(user),
        max_retries=0,
        http_client=DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def responses_of(server, user="alice"):
    return openai_of(server, user).responses
