"""The files of one reply's request, and finding out from a server's refusals which of them it takes."""

import dataclasses
import math
import re
from collections.abc import Sequence
from time import monotonic
from typing import Self

from msgspec.structs import replace

from ...conf import FAKE, Model
from ...models import StoredFile
from ...protocol.transcript import Turn
from ...providers.base import ModelRequest, ProviderError
from ...providers.classes import BUILT_IN
from ...providers.wording import FILE_NOT_TAKEN
from ...store import db, files
from .capacity import GUESSED_SECONDS, capacity_of
from .portions import Allowance, portioned, portions_in
from .telling import filled

# Servers report a part that they do not know as a 404 or a 500 too.
REFUSALS = ("model_refused", "model_error", "model_not_found", "model_setup")


class Attachments:
    def __init__(self, request: ModelRequest, rows: dict[str, StoredFile], session_id: object) -> None:
        model = request.model
        self._rows = rows
        self._session_id = session_id
        self._capacity = capacity_of(model)
        self._lacking_until = self._capacity.lacking_until
        self._found_lacking: set[str] = set()
        self._suspects: set[str] = set()
        # A regenerate, or a message that has such a file again, gives it another try.
        own = {file.id for turn in request.turns for file in turn.files}
        met = {key: session for key in rows if (session := self._capacity.refused_in(key))}
        refused = frozenset(key for key, session in met.items() if key not in own or session == session_id)
        self._allowed = Allowance(refused=refused)
        kinds = [kind for kind in _kinds_to_try(model) if self._lacking_until.get(kind, 0) < monotonic()]
        if "image" not in kinds:
            self._allowed.images, self._allowed.why_no_image = 0, "no_images"
        if "pdf" not in kinds:
            self._allowed.pages = 0

    @classmethod
    async def of(cls, request: ModelRequest, earlier: Sequence[Turn], session_id: object) -> Self | None:
        """None, at no cost, if no turn has files."""
        ids = [file.id for turn in [*earlier, *request.turns] for file in turn.files]
        return cls(request, await db.read_long_patiently(files.rows_of, ids), session_id) if ids else None

    def portioned(self, turns: Sequence[Turn], room: float = math.inf) -> tuple[list[Turn], int]:
        return portioned(turns, self._rows, room, dataclasses.replace(self._allowed))

    async def filled(self, request: ModelRequest) -> ModelRequest:
        return replace(request, turns=await db.read_files_patiently(filled, request.turns, self._rows))

    def send_fewer(self, refused: ModelRequest, error: ProviderError, on_a_guess: bool) -> bool:
        """Whether this error leaves a plainer request to try. PDFs give way first: their text loses least."""
        sent = [each.kind for each in portions_in(refused.turns) if each.as_it_is]
        not_taken = error.code in REFUSALS and bool(FILE_NOT_TAKEN.search(error.said))
        most = re.search(r"(?:at most|up to|maximum(?: of)?) (\d{1,3}) image", error.said, re.IGNORECASE)
        if not (sent and (not_taken or most or (on_a_guess and _may_be_the_files(error, "pdf" in sent)))):
            return False
        if not not_taken:
            self._suspects |= {each.id for each in portions_in(refused.turns) if each.as_it_is}
        if "pdf" in sent:
            self._allowed.pages = 0
            self._found_lacking |= {"pdf"} if not_taken else set()
        elif int(most[1]) == 0 if most else not_taken:
            self._allowed.images, self._allowed.why_no_image = 0, "no_images"
            self._found_lacking.add("image")
        else:
            # An earlier image that the server objects to must not keep it from seeing a new one.
            own = sum(each.as_it_is for each in portions_in(refused.turns[-1:]))
            fewer = [int(most[1]) if most else 0, own, 1]
            self._allowed.images = next((count for count in fewer if 0 < count < len(sent)), 0)
            self._allowed.why_no_image = "refused"
        return True

    def accepted(self, request: ModelRequest) -> None:
        """Only now is a lesson kept. One odd file must not hide a kind that the model has taken from all."""
        for each in portions_in(request.turns):
            if each.id in self._suspects and not each.as_it_is:
                self._capacity.learn_refused_file(each.id, self._session_id)
        for kind in self._found_lacking:
            if self._lacking_until.get(kind) != -math.inf:
                self._lacking_until[kind] = monotonic() + GUESSED_SECONDS
        self._lacking_until |= {each.kind: -math.inf for each in portions_in(request.turns) if each.as_it_is}


def _kinds_to_try(model: Model) -> Sequence[str]:
    if model.file_kinds is not None:
        return model.file_kinds
    if model.provider not in (*BUILT_IN, FAKE):  # a project's own provider may read only the prompt
        return ()
    if model.provider == "chat-completions" and "//api.anthropic.com" in model.base_url:
        return ("image",)  # there, a PDF is dropped without a word
    return ("image", "pdf")


def _may_be_the_files(error: ProviderError, with_pdfs: bool) -> bool:
    if error.code == "context_length":  # otherwise it is for the fitting, which drops the oldest first
        return with_pdfs or error.status == 413
    return error.code == "model_refused" or (error.code == "model_error" and error.status in (200, 415, 500))
