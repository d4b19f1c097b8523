"""The parts of an answer as a response's output items."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ....protocol.answer import Prose, SourceItem, TextPart
from ..calls import Call
from ..encoder import Json

APPROVAL_PREFIX = "mcpr"
SERVER_LABEL = "unbroken"
CODE_OR_CITATION = re.compile(r"(?s:```.*?(?:```|\Z))|`[^`\n]*`|\[([0-9]{1,4}(?:, ?[0-9]{1,4})*)\]")


@dataclass
class Item:
    id: str
    index: int  # in the stream, which cannot take an item back
    part: Prose | Call
    status: str = "in_progress"
    annotations: Sequence[Json] = ()
    finished: Json | None = None  # its last form, made once for all who retrieve the response

    def to_json(self, empty: bool = False) -> Json:
        part = self.part
        if isinstance(part, Call):
            return self._call_json(part)
        contents = [] if empty else [content(part, part.text, self.annotations)]
        item = {"id": self.id, "status": self.status, "content": contents}
        if isinstance(part, TextPart):
            return {**item, "type": "message", "role": "assistant"}
        return {**item, "type": "reasoning", "summary": []}

    def _call_json(self, call: Call) -> Json:
        item = {"id": self.id, "name": call.name, "arguments": call.arguments}
        if call.client_answers:  # the one kind of call whose output the client gives
            return {**item, "type": "function_call", "call_id": call.id, "status": "completed"}
        # Of this API's kinds of call, MCP's is the one that the server runs and a person may approve.
        item["server_label"] = SERVER_LABEL
        if self.id.startswith(APPROVAL_PREFIX):
            return {**item, "type": "mcp_approval_request"}
        item |= {"type": "mcp_call", "status": self.status}
        if self.status == "failed":
            return {**item, "error": {"type": "mcp_tool_execution_error", "content": call.output}}
        return {**item, "output": call.output} if self.status == "completed" else item


def content(part: Prose, text: str, annotations: Sequence[Json] = ()) -> Json:
    if isinstance(part, TextPart):
        return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}
    return {"type": "reasoning_text", "text": text}


def citations(text: str, sources: Iterable[SourceItem]) -> Iterator[Json]:
    """One for each number in the text, outside code, that names a source with an address."""
    linked = {source.source_id: source for source in sources if source.url}
    for match in CODE_OR_CITATION.finditer(text) if linked else ():
        place = {"start_index": match.start(), "end_index": match.end()}
        for number in (match[1] or "").split(","):
            if source := linked.get(number.strip()):
                yield {"type": "url_citation", "url": source.url, "title": source.title, **place}
