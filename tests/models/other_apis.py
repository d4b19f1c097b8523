"""Scripts in the wire formats of the APIs that pydantic-ai reaches.

Each has `text(words)`, whose last two items end the reply, and `call`: signed thinking, then `add(a=2)`.
"""

import json
import struct
import zlib

SIGNATURE = "c2lnbmVk"


def _events(*events):
    return [f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events]


class Anthropic:
    model = "anthropic:claude-sonnet-5-5"

    @staticmethod
    def _reply(reason, *blocks):
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-5-5",
            "content": [],
        }
        events = [
            {"type": "message_start", "message": message | {"usage": {"input_tokens": 7, "output_tokens": 1}}}
        ]
        for index, (block, *deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}
        return _events(*events, ending, {"type": "message_stop"})

    def text(self, *words, reason="end_turn"):
        deltas = [{"type": "text_delta", "text": word} for word in words]
        return self._reply(reason, [{"type": "text", "text": ""}, *deltas])

    def call(self, *words):
        texts = [[{"type": "text", "text": ""}, {"type": "text_delta", "text": word}] for word in words]
        thinking = [
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "hm"},
            {"type": "signature_delta", "signature": SIGNATURE},
        ]
        pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in ('{"a"', ": 2}")]
        return self._reply(
            "tool_use",
            thinking,
            *texts,
            [{"type": "tool_use", "id": "t1", "name": "add", "input": {}}, *pieces],
        )

    def overloaded(self):
        return _events({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})


class Gemini:
    model = "google:gemini-3.5-flash"

    @staticmethod
    def _reply(*parts):
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        counts = {"promptTokenCount": 7, "candidatesTokenCount": 3, "totalTokenCount": 10}
        chunks.append({"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts})
        return [*(f"data: {json.dumps(each)}\r\n\r\n".encode() for each in chunks), b""]

    def text(self, *words):
        return self._reply(*({"text": word} for word in words))

    def call(self):
        call = {"functionCall": {"name": "add", "args": {"a": 2}}, "thoughtSignature": SIGNATURE}
        return self._reply({"text": "hm", "thought": True}, call)


class Responses:
    model = "openai:gpt-6.1-sol"

    @staticmethod
    def _reply(*events):
        response = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-6.1-sol", "output": []}
        counts = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        created = {"type": "response.created", "response": response | {"status": "in_progress"}}
        completed = {
            "type": "response.completed",
            "response": response | {"status": "completed", "usage": counts},
        }
        return [*_events(created, *events, completed), b""]

    def text(self, *words):
        place = {
            "type": "response.output_text.delta",
            "item_id": "msg_1",
            "output_index": 0,
            "content_index": 0,
        }
        return self._reply(*(place | {"delta": word} for word in words))

    def refusal(self, words):
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        return self._reply({"type": "response.refusal.delta", **place, "delta": words})

    def call(self):
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        summary = {"item_id": "rs_1", "output_index": 0, "summary_index": 0}
        call = {"type": "function_call", "id": "fc_1", "call_id": "t1", "name": "add", "arguments": ""}
        return self._reply(
            {"type": "response.output_item.added", "output_index": 0, "item": thought},
            {
                "type": "response.reasoning_summary_part.added",
                **summary,
                "part": {"type": "summary_text", "text": ""},
            },
            {"type": "response.reasoning_summary_text.delta", **summary, "delta": "hm"},
            {
                "type": "response.output_item.done",
                "output_index": 0,
                "item": thought | {"encrypted_content": SIGNATURE},
            },
            {"type": "response.output_item.added", "output_index": 1, "item": call},
            {
                "type": "response.function_call_arguments.delta",
                "item_id": "fc_1",
                "output_index": 1,
                "delta": '{"a":2}',
            },
        )


class Bedrock:
    model = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"

    @staticmethod
    def _frame(kind, payload):
        named = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
        headers = b"".join(
            struct.pack(
                f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode()
            )
            for name, value in named.items()
        )
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
        return message + struct.pack(">I", zlib.crc32(message))

    def _reply(self, reason, *events):
        counts = {"usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10}}
        ending = [("messageStop", {"stopReason": reason}), ("metadata", counts)]
        return [self._frame(*event) for event in (("messageStart", {"role": "assistant"}), *events, *ending)]

    @staticmethod
    def _delta(index, **delta):
        return "contentBlockDelta", {"contentBlockIndex": index, "delta": delta}

    def text(self, *words):
        return self._reply("end_turn", *(self._delta(0, text=word) for word in words))

    def call(self):
        return self._reply(
            "tool_use",
            self._delta(0, reasoningContent={"text": "hm"}),
            self._delta(0, reasoningContent={"signature": SIGNATURE}),
            (
                "contentBlockStart",
                {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "t1", "name": "add"}}},
            ),
            self._delta(1, toolUse={"input": '{"a": 2}'}),
        )


APIS = {"anthropic": Anthropic(), "gemini": Gemini(), "responses": Responses(), "bedrock": Bedrock()}
