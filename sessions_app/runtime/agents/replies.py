"""An agent's model request as the run's `reply` operation."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.durable_exec import JSON_CODEC, ModelRequestParams
from pydantic_ai.models import Model

from ... import conf
from ...protocol.events import Note
from ...protocol.transcript import Turn
from ...providers.base import ProviderError
from ...providers.pydantic_ai.messages import calls_in, kept_of
from ...tools import Tool
from ..asking import Asking, Reply
from .history import EXTRAS, Transcript, as_stored, text_in
from .own_model import OwnModel

if TYPE_CHECKING:
    from ..run import Run


class EntryModel(Model):
    """For an agent without a model. Its requests go to the assistant's entry of `MODELS` instead."""

    def __init__(self, entry: conf.Model) -> None:
        super().__init__()
        self._name = entry.name

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return "unbroken"

    async def request(self, *args: Any, **kwargs: Any) -> ai.ModelResponse:
        raise exceptions.UserError("Only the agent's own requests reach its entry of MODELS. Name a model.")


class Replies:
    """Gives one run of an agent its model's responses: stored ones in a replay, and otherwise new."""

    def __init__(self, run: Run, earlier: list[Turn], opening: str) -> None:
        self.last_text = ""
        self._run = run
        self._earlier = earlier
        self._opening = opening
        self._count = 0
        self._notes: dict[str, Note] = {}  # for the latest reply's calls
        self._step: Note | None = None  # for whichever of them is shown first

    async def get(
        self, name: str, params: ModelRequestParams, send: Callable[[ModelRequestParams], Awaitable[Any]]
    ) -> ai.ModelResponse:
        run, model = self._run, params.run_context.model
        is_entry = run.model.provider == conf.FAKE or (model.system, model.model_name) == ("unbroken", name)

        async def asking(after: int) -> Asking:
            return self._asking(name, params, None if is_entry else send)

        opening, self._opening = self._opening, ""
        silent = _wants_json_text(params)
        try:
            reply = await run.reply(asking, silent, opening)
        except ProviderError as error:
            # For the agent's own fallbacks and hooks. Made of what is stored, it is the same in a replay.
            if (status := getattr(error, "status", 0)) >= 400:
                raise exceptions.ModelHTTPError(status, name, error.message) from error
            raise exceptions.ModelAPIError(name, error.message) from error
        self._count += 1
        self.last_text = "" if silent else reply.text
        return self._response_of(reply, name) if is_entry else self._stored_response(reply)

    def note_for(self, call_id: str) -> Note:
        """What the next turn's model needs beside the call's card."""
        step, self._step = self._step or Note(), None
        call = self._notes.get(call_id, Note())
        return msgspec.structs.replace(
            step, provider_call_id=call.provider_call_id, call_extra=call.call_extra
        )

    def _asking(self, name: str, params: ModelRequestParams, send: Any) -> Asking:
        run, parameters = self._run, params.model_request_parameters
        # The agent's own model keeps only the entry's prices. What is learnt of it is not the entry's.
        entry = run.model
        if send:
            entry = conf.Model(
                name=name,
                provider="pydantic-ai",
                model=name,
                input_price=entry.input_price,
                cached_input_price=entry.cached_input_price,
                output_price=entry.output_price,
            )
        transcript = Transcript(params.messages, entry.name)
        said = [part.content for part in (*transcript.system, *(parameters.instruction_parts or ()))]
        schema = (
            parameters.output_object.json_schema
            if _wants_json_text(params) and parameters.output_object
            else None
        )
        if schema and not send:
            said.append(f"Answer with JSON alone. It must fit this JSON schema:\n{json.dumps(schema)}")
        instructions = "\n\n".join(said)
        return Asking(
            model=entry,
            instructions=instructions,
            branch=run.branch,
            entry=run.entry,
            earlier=as_stored(transcript.turns[:-1], self._earlier),
            current=transcript.turns[-1:],
            tools=[
                Tool(each.name, each.description or "", each.parameters_json_schema, _never_called, dict)
                for each in parameters.declared_tool_defs.values()
            ],
            output_schema=schema,
            background=run.background,
            summarise=run.assistant.summarise and not send,
            provider=send and OwnModel(params, send, transcript),
        )

    def _stored_response(self, reply: Reply) -> ai.ModelResponse:
        response: ai.ModelResponse = JSON_CODEC.load(ai.ModelResponse, json.loads(reply.finish.extra))
        if text_in(response) != reply.text:  # it went on from a cut reply, and has only the end of the text
            thoughts = [part for part in response.parts if isinstance(part, ai.ThinkingPart)]
            others = [part for part in response.parts if not isinstance(part, ai.ThinkingPart | ai.TextPart)]
            response = replace(response, parts=[*thoughts, ai.TextPart(reply.text), *others])
        self._keep(kept_of(response), {call.provider_id: call for call in calls_in(response)})
        return response

    def _response_of(self, reply: Reply, name: str) -> ai.ModelResponse:
        calls = {f"call_{self._count}_{index}": call for index, call in enumerate(reply.calls)}
        self._keep(reply.finish.extra, calls, reply.fallback)
        parts: list[Any] = [ai.TextPart(reply.text)] if reply.text else []
        parts += [ai.ToolCallPart(call.name, call.arguments, call_id) for call_id, call in calls.items()]
        known = {call_id: [call.provider_id, call.extra] for call_id, call in calls.items()}
        reason: Any = reply.finish.reason if reply.cut_off else "stop"
        metadata = {EXTRAS: {"step": reply.finish.extra, "calls": known, "fallback": reply.fallback}}
        return ai.ModelResponse(parts, model_name=name, finish_reason=reason, metadata=metadata)

    def _keep(self, extra: Any, calls: dict[str, Any], fallback: str = "") -> None:
        self._step = Note(ends_step=True, step_extra=extra, fallback=fallback)
        self._notes = {
            call_id: Note(provider_call_id=call.provider_id, call_extra=call.extra)
            for call_id, call in calls.items()
        }
        self._run.closing_note = self._step if (extra or fallback) and not calls else None


def _wants_json_text(params: ModelRequestParams) -> bool:
    """Then the text is not for the user to read as it comes."""
    parameters = params.model_request_parameters
    mode: Any = parameters.output_mode
    if mode == "auto" and isinstance(model := params.run_context.model, Model):
        mode = model.profile.get("default_structured_output_mode")
    return mode in ("native", "prompted")


def _never_called() -> None:
    """The agent makes its own calls. These tools only describe them to the model."""
