"""What to do differently after a server has refused a request's form, as opposed to its size or content."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from msgspec.structs import replace

from .base import ModelRequest, ProviderError, Quirks
from .portable import portable
from .wording import NEEDS_RESPONSES, any_of, stated_limit

# Servers report a request that their chat template rejects as a 404 or a 500 too.
REFUSALS = ("model_refused", "model_error", "model_not_found", "model_setup")
READ_BY_PROVIDERS = {"params", "wants_reasoning", "wants_signatures", "no_empty_text"}
MOST_REMEDIES = 8  # for one request
USUAL_MOST_TOOLS = 128
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")

# Without these a request would be kept, routed or checked in a way that its owner ruled out.
_SAFEGUARD = any_of(r"store|provider|safe|guard|moderation|retention|geo|^extra_")
_QUOTES_THE_REQUEST = any_of(r"""messages\\?["']: ?\[""")
_UNKNOWN_FIELD = any_of(
    r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra"
)
_WANTS_REASONING = any_of(r"reasoning_content.{0,60}(passed back|missing)", r"missing .?reasoning_content")
_WANTS_SIGNATURE = any_of(r"missing a .?thought_?signature")
_HANDED_BACK = any_of(
    r"reasoning_(content|details)|extra_content|signature|encrypted.content",
    r"messages.{0,40}(reasoning|thinking)|thinking.? block|item .{0,80}reasoning|item with id",
)
_CALL_ID = any_of(r"(tool|call)[ _]?(call|use)?[ _.]?ids?\b", r"tool_calls\W+\d+\W+id\b")
_EMPTY_TEXT = any_of(r"(content|text).{0,60}(non-empty|is blank|not be empty|at least 1 char)")
_NO_SYSTEM_ROLE = any_of(
    r"(system|developer) (role|message|instruction|prompt)s?.{0,20}not (supported|enabled|allowed)",
    r"(does not|doesn't) support .?system",
    r"roles must alternate",
)
_SINGLE_CALLS = any_of(r"(single|one) tool.calls?( at (once|a time))?", r"parallel tool.calls? (is|are) not")
_CALLS_WITHOUT_TOOLS = any_of(r"toolConfig.{0,20}must be defined", r"without .?tools")
_NO_TOOLS = any_of(
    r"(does not|doesn't|that) support (tool|function)(s\b|[ _]use\b(?! in)|[ _]call)",
    r"(tools|tool (use|calling)|function call(ing)?)\W+(is |are )?not (supported|enabled)",
    r"enable-auto-tool-choice|tools param requires",
)
_TOO_MANY_TOOLS = any_of(
    r"\b(tools|functions)\W.{0,40}(too long|too many|max|at most|more than|exceed)",
    r"(too many|more than|at most|max\w*( number)?( of)?) (\d+ )?(tools|function)",
)
_OUTPUT_SCHEMA = any_of(
    r"response_?(format|schema)|json_schema|output_(config|format)|structured output|grammar"
)
_TOOL_SCHEMA = any_of(r"schema|function_?declarations|tools\W+\d|function\.(parameters|description)|\$ref")


class Remedy(NamedTuple):
    change: dict[str, Any]  # of the fields of `Quirks`
    lasting: bool = True  # False if the fault may lie in this conversation alone

    def applied_to(self, quirks: Quirks) -> Quirks:
        return replace(quirks, **self.change)


class Search:
    """The remedies tried for one request."""

    def __init__(self, request: ModelRequest, known: Quirks) -> None:
        self.applied: list[Remedy] = []
        self._request = request
        self._known = known
        self._tried: list[Remedy] = []
        self._last_said: str | None = None

    @property
    def quirks(self) -> Quirks:
        return reduce(lambda quirks, remedy: remedy.applied_to(quirks), self.applied, self._known)

    def go_on_after(self, error: ProviderError) -> bool:
        if error.said == self._last_said:
            self.applied.pop()  # the same complaint again, so that was a wrong guess
        self._last_said = error.said
        for remedy in _remedies(error, self._request, self.quirks):
            if len(self._tried) < MOST_REMEDIES and remedy not in self._tried and self._matters(remedy):
                self._tried.append(remedy)
                self.applied.append(remedy)
                return True
        return False

    def _matters(self, remedy: Remedy) -> bool:
        before, after = self.quirks, remedy.applied_to(self.quirks)
        if remedy.change.keys() & READ_BY_PROVIDERS:
            return after != before
        return replace(portable(self._request, after)[0], quirks=before) != portable(self._request, before)[0]


def _remedies(error: ProviderError, request: ModelRequest, quirks: Quirks) -> Iterator[Remedy]:
    """The likeliest first. Some may change nothing in this request."""
    said = "" if _QUOTES_THE_REQUEST.search(error.said) else error.said
    params = {"stream_options": True} | request.model.params | quirks.params
    if error.code == "context_length":
        # No prompt fits beside an output limit that is as large as the whole context.
        for name in OUTPUT_LIMITS:
            if isinstance(params.get(name), int) and 0 < stated_limit(said) <= params[name]:
                yield Remedy({"params": quirks.params | {name: None}})
    elif error.code in REFUSALS and not NEEDS_RESPONSES.search(said):
        yield from _for_messages(said)
        yield from _for_tools(said, request)
        if error.code == "model_refused" or _UNKNOWN_FIELD.search(said):
            yield from _for_params(said, params, quirks)
    if error.code == "model_refused":
        # It names nothing that we know, so try without all that a server may not expect.
        yield Remedy({"hand_back": "none", "short_ids": True, "no_output_schema": True}, lasting=False)


def _for_params(said: str, params: dict[str, Any], quirks: Quirks) -> Iterator[Remedy]:
    if params.get("max_tokens") and re.search(r"use\W+max_completion_tokens", said, re.IGNORECASE):
        renamed = {"max_tokens": None, "max_completion_tokens": params["max_tokens"]}
        yield Remedy({"params": quirks.params | renamed})
    if re.search(r"include_usage", said):
        yield Remedy({"params": quirks.params | {"stream_options": None}})
    optional = [name for name, value in params.items() if value is not None and not _SAFEGUARD.search(name)]
    # A name inside a path, as in `messages.1.thinking`, is not the parameter of that name.
    places = {
        name: re.search(rf"(?<![\w.])(body\.)?{re.escape(name)}\b(?!.? block)", said) for name in optional
    }
    for _, name in sorted((place.start(), name) for name, place in places.items() if place):
        yield Remedy({"params": quirks.params | {name: None}})


def _for_messages(said: str) -> Iterator[Remedy]:
    if _WANTS_REASONING.search(said):
        yield Remedy({"wants_reasoning": True})
    elif _WANTS_SIGNATURE.search(said):
        yield Remedy({"wants_signatures": True})
    elif _HANDED_BACK.search(said):
        if _UNKNOWN_FIELD.search(said) and "signature" not in said:
            yield Remedy({"hand_back": "none"})
        # A signature goes stale when the key, or the model behind an entry, is changed.
        yield Remedy({"hand_back": "current"}, lasting=False)
        yield Remedy({"hand_back": "none"}, lasting=False)
    if _CALL_ID.search(said):
        yield Remedy({"short_ids": True})
    if _EMPTY_TEXT.search(said):
        yield Remedy({"no_empty_text": True})
    if _NO_SYSTEM_ROLE.search(said):
        yield Remedy({"no_system_role": True})


def _for_tools(said: str, request: ModelRequest) -> Iterator[Remedy]:
    if request.output_schema and _OUTPUT_SCHEMA.search(said):
        yield Remedy({"no_output_schema": True})
    if _SINGLE_CALLS.search(said):
        yield Remedy({"single_calls": True})
    if _CALLS_WITHOUT_TOOLS.search(said) and not request.tools:
        yield Remedy({"most_tools": 0}, lasting=False)
    if _NO_TOOLS.search(said) and not request.prefix:
        yield Remedy({"most_tools": 0})
    if _TOO_MANY_TOOLS.search(said) and not re.search(r"tools\W+\d+\W+\w", said):
        stated = [int(number) for number in re.findall(r"\b\d{1,3}\b", said)]
        fewer = [number for number in stated if 1 < number < min(len(request.tools), 400)]
        yield Remedy({"most_tools": max(fewer, default=USUAL_MOST_TOOLS)})
    if _TOOL_SCHEMA.search(said):
        yield Remedy({"plain_schemas": True})
