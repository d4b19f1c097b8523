"""A scripted model that needs no key or network."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Sequence
from importlib.resources import files

from django.template.defaultfilters import filesizeformat

from ..conf import Model
from ..protocol.events import TextDelta
from ..protocol.sources import HEADING
from ..tools import Tool
from .base import Finish, ModelRequest, Output, Prefill, ProviderError, ToolCall

WORDS = {
    "en": {
        "failing": "Let me work that out. The first thing to know is",
        "failure": "The demo model failed on purpose.",
        "asking": "I can send the report, but that needs your approval.",
        "ok": "Done. The report is on its way.",
        "not ok": "Understood. I have not sent the report.",
        "checking": "Let me check the weather in Shanghai for you.",
        "no tools": "I am the demo model, and only follow a script. Ask me for a long answer, or to fail.",
        "hint": " To try a tool, begin your message with its name: {}.",
        "calling": "I will call `{}`.",
        "result": "The tool said: {}",
        "city": "Shanghai",
        "searching": "Let me look that up.",
        "query": "streaming",
        "search_docs": "Answers reach you as server-sent events [1], and a card is a Django template [2].",
        "get_forecast": "Tomorrow is the day for an umbrella. The card has three days, and so has the file.",
        "attached": "I got {}. I only follow a script, but a real model would read what you attach.",
        "get_weather": "It is **18°C and cloudy** in Shanghai: a good day for a walk, with a light jacket.",
    },
    "zh": {
        "failing": "让我想一想。首先需要知道的是",
        "failure": "演示模型故意失败了。",
        "asking": "我可以发送这份报告，但需要你的批准。",
        "ok": "好了，报告已经发出。",
        "not ok": "明白，我没有发送报告。",
        "checking": "好的，我来帮你查一下上海的天气。",
        "no tools": "我是演示模型，只会照着脚本回答。可以让我写一篇长文，或者故意失败。",
        "hint": "想试用某个工具，请用它的名字开头：{}。",
        "calling": "我来调用 `{}`。",
        "result": "工具返回：{}",
        "city": "上海",
        "searching": "我来查一下。",
        "query": "流式",
        "search_docs": "这个回答通过服务器发送事件传到你的页面 [1]。工具的卡片是一个 Django 模板 [2]。",
        "get_forecast": "明天记得带伞。卡片和文件里都有三天的预报。",
        "attached": "我收到了 {}。我只会照着脚本回答，真正的模型会阅读你附上的内容。",
        "get_weather": "上海现在 **18°C，多云**，适合出门散步，建议带一件薄外套。",
    },
}
TOKEN = re.compile(r"\s*[!-~]{1,8}|\s*\S{1,2}|\s+")
SECONDS_A_SENTENCE = 1.2
SECONDS_WHEN_LONG = 30
RESULT_LENGTH = 2000
NO_OUTPUT = "The demo model cannot fill in an `output` type. Name a real model in the UNBROKEN setting."


class Demo:
    def __init__(self, model: Model) -> None:
        pass

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Output]:
        if request.output_schema:
            raise ProviderError(NO_OUTPUT, "demo_failure")
        turn = request.turns[-1]
        prompt = turn.words.lower()
        language = "zh" if re.search("[\u4e00-\u9fff]", prompt) else "en"
        words = WORDS[language]
        answered = turn.steps[-1].calls[0] if turn.steps and turn.steps[-1].calls else None
        named = _named_call(turn.words, request.tools)
        seconds, call, fails = SECONDS_A_SENTENCE, None, not named and ("fail" in prompt or "失败" in prompt)
        if fails:
            text = words["failing"]
        elif named and answered:
            text = words["result"].format(_with_citations(answered.output))
        elif named:
            text, call = words["calling"].format(named.name), named
        elif answered:
            verdict = "ok" if answered.status == "ok" else "not ok"
            text = words.get(answered.name, words[verdict])
        elif "approve" in prompt or "批准" in prompt:
            text, call = words["asking"], ToolCall("send_report", json.dumps({"to": "team@example.com"}))
        elif "long" in prompt or "长文" in prompt:
            text = files(__package__).joinpath(f"demo_long.{language}.md").read_text("utf-8")
            seconds = SECONDS_WHEN_LONG
        elif re.search(r"\bsources?\b|来源", prompt):
            text, call = words["searching"], ToolCall("search_docs", json.dumps({"query": words["query"]}))
        elif re.search(r"\bcards?\b|卡片", prompt):
            text, call = words["checking"], ToolCall("get_forecast", json.dumps({"city": words["city"]}))
        elif turn.files:
            names = (f"`{file.name.replace('`', '')}` ({filesizeformat(file.size)})" for file in turn.files)
            text = words["attached"].format(", ".join(names))
        else:
            text, call = words["checking"], ToolCall("get_weather", json.dumps({"city": words["city"]}))
        if call and all(tool.name != call.name for tool in request.tools):
            offered = ", ".join(f"`{tool.name}`" for tool in request.tools)
            text, call = words["no tools"] + (offered and words["hint"].format(offered)), None

        pause = seconds / len(TOKEN.findall(text))
        for token in TOKEN.findall(text.removeprefix(request.prefix)):
            yield TextDelta(token)
            await asyncio.sleep(pause)
        if fails:
            raise ProviderError(words["failure"], "demo_failure")
        if call:
            yield call
        yield Finish("stop")

    async def prefill(self) -> Prefill:
        """Not `CONTINUES`: it can go on only from its own words, and as a fallback it may get another's."""
        return Prefill.PERHAPS

    async def close(self) -> None:
        pass


def _named_call(message: str, tools: Sequence[Tool]) -> ToolCall | None:
    """The call of the tool whose name begins the message, so that a host can try its own tools.

    The rest is its first argument, as in "Search articles for parcel", or all of them as a JSON object.
    """
    for tool in sorted(tools, key=lambda tool: -len(tool.name)):
        name = re.escape(tool.name).replace("_", "[_ ]")
        if found := re.match(rf"(?is){name}(?![a-z0-9_])(?:\s+for\b|:)?(.*)", message.strip()):
            rest, first = found[1].strip(), next(iter(tool.parameters.get("properties", ())), None)
            arguments = {first: rest} if first and rest else {}
            return ToolCall(tool.name, rest if rest.startswith("{") else json.dumps(arguments))
    return None


def _with_citations(output: str) -> str:
    """A tool's result, with the numbers of its sources in place of their list."""
    result, _, sources = output.partition(HEADING.partition("{")[0])
    return " ".join([result.strip()[:RESULT_LENGTH], *re.findall(r"(?m)^\[\d+\]", sources)])
