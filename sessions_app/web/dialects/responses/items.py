"""The parts of an answer as a response's output items."""

from dataclasses import dataclass

from ....protocol.answer import Prose, TextPart
from ..calls import Call
from ..encoder import Json

APPROVAL_PREFIX = "mcpr_"


@dataclass
class Item:
    id: str
    index: int  # in the stream, which cannot take an item back
    part: Prose | Call
    status: str = "in_progress"
    finished: Json | None = None  # its last form, made once for all who retrieve the response

    def to_json(self, empty: bool = False) -> Json:
        part = self.part
        if isinstance(part, Call):
            return self._call_json(part)
        item = {"id": self.id, "status": self.status, "content": [] if empty else [content(part, part.text)]}
        if isinstance(part, TextPart):
            return {**item, "type": "message", "role": "assistant"}
        return {**item, "type": "reasoning", "summary": []}

    def _call_json(self, call: Call) -> Json:
        item = {"id": self.id, "name": call.name, "arguments": call.arguments}
        if call.is_question:  # the one kind of call whose output the client gives
            return {**item, "type": "function_call", "call_id": call.id, "status": "completed"}
        # Of this API's kinds of call, MCP's is the one that the server runs and a person may approve.
        item["server_label"] = "unbroken"
        if self.id.startswith(APPROVAL_PREFIX):
            return {**item, "type": "mcp_approval_request"}
        item |= {"type": "mcp_call", "status": self.status}
        if self.status == "failed":
            return {**item, "error": {"type": "mcp_tool_execution_error", "content": call.output}}
        return {**item, "output": call.output} if self.status == "completed" else item


def content(part: Prose, text: str) -> Json:
    if isinstance(part, TextPart):
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    return {"type": "reasoning_text", "text": text}
