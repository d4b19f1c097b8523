"""The ways to have a model go on from a cut reply, and the writing of what it then says."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ...protocol.events import Delta, ReasoningDelta, TextDelta
from ...protocol.text import byte_length
from ...protocol.transcript import Step, Turn
from ...providers.base import ModelRequest, Prefill
from .listener import Listener, Reply
from .seam import Proof, Seam, Unproven, last_words

IN_WORDS = (
    "Your reply was cut off. Write the rest of it, with no preface. "
    "Begin with its last words, exactly as they are here, and go straight on:\n\n{}"
)
LONGEST_QUOTE = 400


class Way(NamedTuple):
    request: ModelRequest
    proof: Proof


def ways(request: ModelRequest, said: str, prefill: Prefill) -> Iterator[Way]:
    """The likeliest first. To ask again just as before is not among them."""
    text, end = said.rstrip(), last_words(said)
    if prefill is Prefill.CONTINUES:
        yield Way(replace(request, prefix=text), Proof.NONE)
    elif prefill is Prefill.ECHOES:
        yield Way(replace(request, prefix=text), Proof.GOING_ON)
    elif prefill is Prefill.PERHAPS and (start := text.removesuffix(end).rstrip()):
        # A server that does go on from a prefix shows it by writing the words that were held back.
        yield Way(replace(request, prefix=start), Proof.GOING_ON)
    if len(end) <= LONGEST_QUOTE:
        *turns, last = request.turns
        turns += [replace(last, steps=[*last.steps, Step(text=text)]), Turn(IN_WORDS.format(end))]
        yield Way(replace(request, turns=turns, output_schema=None), Proof.NEW_WORD)


class Joint:
    """Holds a reply back until its seam is proven.

    If it is not, `Unproven` is raised; or, with `may_withdraw`, the reply replaces what was said before.
    """

    def __init__(self, listener: Listener, proof: Proof, may_withdraw: bool = False) -> None:
        self._listener = listener
        self._may_withdraw = may_withdraw
        # Where there is text, new reasoning is dropped: it would come in the middle of a sentence.
        self._kind: type[Delta] = TextDelta if listener.said else ReasoningDelta
        self._seam: Seam | None = Seam(listener.said or listener.thought, proof)
        self._held: list[Delta] = []
        self._held_bytes = 0
        self.is_open = False  # the reply is being written

    async def say(self, delta: Delta) -> None:
        if self._seam is None:
            await self._listener.say(delta)
            return
        if not self.is_open:
            self._held.append(delta)
            self._held_bytes += byte_length(delta.delta)
            self._listener.check_size(self._held_bytes)
        try:
            if type(delta) is self._kind:
                await self._write(self._seam, self._seam.feed(delta.delta))
            elif self.is_open or self._kind is ReasoningDelta:
                await self._write(self._seam, self._seam.end(with_calls=False))
                self._seam = None
                await self._listener.say(delta)
        except Unproven:
            await self._start_again()

    async def end(self, reply: Reply) -> None:
        try:
            if self._seam:
                # vLLM's reasoning parser can take all that follows a prefix for reasoning.
                if (
                    self._held
                    and not reply.calls
                    and all(type(each) is not self._kind for each in self._held)
                ):
                    raise Unproven
                await self._write(self._seam, self._seam.end(with_calls=bool(reply.calls)))
        except Unproven:
            await self._start_again()

    async def _write(self, seam: Seam, new: str) -> None:
        if seam.proven and not self.is_open:
            self.is_open, self._held = True, []
            self._listener.resume()
        if new:
            await self._listener.say(self._kind(new))

    async def _start_again(self) -> None:
        if not self._may_withdraw:
            raise Unproven
        self._listener.withdraw()
        held, self._held, self._seam, self.is_open = self._held, [], None, True
        for delta in held:
            await self._listener.say(delta)
