"""One whole reply, from as many requests and models as it takes."""

import contextlib
import logging

from ...conf import Model, config
from ...providers.base import ModelRequest, ProviderError
from ..services import Services
from .asker import Asker, Broke
from .attachments import Attachments
from .capacity import Whose, capacity_of
from .earlier import Earlier
from .fitting import Fitter
from .going_on import Joint, ways
from .listener import Asking, Listener, Reply
from .seam import Proof, Unproven

logger = logging.getLogger(__name__)

MOST_BREAKS = 3  # for each model
# These are about the request's form, so another way may work.
OF_THE_WAY = ("model_refused", "model_error", "model_not_found", "model_setup", "context_length")
CANNOT_CONTINUE = "The model did not go on from where this answer ends. Ask for a new answer instead."
SUMMARY_READS = 3  # times the room, so that the turns to be summarised are read too


async def ask(asking: Asking, listener: Listener, services: Services) -> Reply:
    return await _Task(asking, listener, services).run()


class _Task:
    """Gets one reply: it goes on after a broken stream, and turns to the fallback if a model fails."""

    def __init__(self, asking: Asking, listener: Listener, services: Services) -> None:
        self._asking = asking
        self._listener = listener
        self._services = services
        # Another worker's text may give way to a new reply. Text that a broken stream left may not.
        self._may_withdraw = bool(listener.said) and not listener.retold

    async def run(self) -> Reply:
        asking, listener = self._asking, self._listener
        model, asked = asking.model, {asking.model.name}
        others = {} if asking.provider else config().offered_models
        if listener.answered_by in others:
            model = await self._entry(listener.answered_by)
        while True:
            asked.add(model.name)
            try:
                reply = await self._from(model)
            except ProviderError as error:
                if model.fallback in asked or model.fallback not in others:
                    raise
                logger.warning("session=%s %s: falling back", listener.session_id, error.code)
                model = await self._entry(model.fallback)
                listener.fall_back(model)
            else:
                reply.fallback = "" if model is asking.model else model.name
                return reply

    async def _entry(self, name: str) -> Model:
        return await self._asking.entry(name) if self._asking.entry else config().offered_models[name]

    async def _from(self, model: Model) -> Reply:
        asking, listener = self._asking, self._listener
        request = ModelRequest(
            model=model,
            instructions=asking.instructions,
            turns=list(asking.current),
            tools=asking.tools,
            output_schema=asking.output_schema,
            sources_before=listener.source_count,
            pace=self._services.pace,
        )
        fitter = await self._fitter(request)
        provider = asking.provider or await self._services.providers.for_model(model)
        asker = Asker(provider, fitter, listener, asking.background)
        reply = await self._despite_breaks(asker, request)
        if asker.filled_context and not reply.calls:
            with contextlib.suppress(ProviderError):  # then it stays a reply that was cut
                reply = await self._despite_breaks(asker, request)
        listener.trimmed(fitter.earlier.cut)
        return reply

    async def _fitter(self, request: ModelRequest) -> Fitter:
        asking, earlier, whose = self._asking, Earlier(), Whose(self._listener.session_id)
        if asking.branch:
            whose = asking.branch.whose
            room = capacity_of(request.model).room(request.model, whose)
            earlier = await asking.branch.within(room * SUMMARY_READS if asking.summarise else room)
        if asking.earlier is not None:
            earlier = earlier.with_turns(asking.earlier)
        if self._listener.cut.turns:
            earlier.cut = self._listener.cut
        turns = [past.short.turn for past in earlier.turns]
        attachments = await Attachments.of(request, turns, self._listener.session_id)
        return Fitter(request, earlier, whose, asking.summarise, attachments)

    async def _despite_breaks(self, asker: Asker, request: ModelRequest) -> Reply:
        listener, broke, said = self._listener, None, ""
        for _ in range(MOST_BREAKS):
            try:
                return await self._go_on(asker, request)
            except Broke as again:
                broke, said = again.error, listener.said
                logger.info("session=%s %s: going on", listener.session_id, broke.code)
            except Unproven:
                break
            except ProviderError:
                if not said or listener.said != said:
                    raise
                break  # it is the break that the user needs to hear of
        raise broke or ProviderError(CANNOT_CONTINUE, "cannot_continue")

    async def _go_on(self, asker: Asker, request: ModelRequest) -> Reply:
        listener = self._listener
        if listener.silent:
            listener.withdraw()
        if not (listener.said or listener.thought):
            return await asker.ask(request, listener.say)
        if listener.said.strip():
            for way in ways(request, listener.said, await asker.prefill()):
                joint = Joint(listener, way.proof)
                try:
                    return await self._joined(asker, way.request, joint, is_usual=False)
                except Unproven:
                    pass
                except ProviderError as error:
                    if joint.is_open or error.code not in OF_THE_WAY:
                        raise
        # Asked just as before, a model may well say the same again, and then nothing has to be withdrawn.
        if self._may_withdraw or not listener.said.strip():
            return await self._joined(asker, request, Joint(listener, Proof.RETELLING, may_withdraw=True))
        return await self._joined(asker, request, Joint(listener, Proof.GOING_ON))

    async def _joined(
        self, asker: Asker, request: ModelRequest, joint: Joint, is_usual: bool = True
    ) -> Reply:
        try:
            reply = await asker.ask(request, joint.say, is_usual)
            await joint.end(reply)
        finally:
            self._may_withdraw &= not joint.is_open
        return reply
