"""A card's HTML, from the host's template and the stored values. Live and reloaded pages get the same."""

import logging

import msgspec
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.html import linebreaks

from ..errors import NotFound
from ..protocol import cards
from ..protocol.answer import Answer, Datum
from ..store import access, log
from ..store.access import Caller
from ..tools.outcome import described
from .endpoint import endpoint, json_reply
from .routes import SLOW, on

logger = logging.getLogger(__name__)


def rendered(request: HttpRequest, answer: Answer) -> dict[str, str]:
    """The HTML of each of the answer's cards, by its `dataId`."""
    return {datum.data_id: _html(request, datum, answer) for datum in cards.cards_in(answer)}


def _html(request: HttpRequest, datum: Datum, answer: Answer) -> str:
    card = msgspec.convert(datum.value, cards.StoredCard)
    try:
        return str.__str__(render_to_string(card.template, card.values, request))  # JSON takes no SafeString
    except Exception as error:
        logger.error(
            "The card %r is shown as text: its template failed with %s", card.template, described(error)
        )
        return linebreaks(cards.text_of(card, answer), autoescape=True)


@on(SLOW)
def read(request: HttpRequest, caller: Caller, session_id: str, data_id: str) -> HttpResponse:
    answer = log.answer_of(access.session(caller, access.parse_id(session_id)))
    for datum in cards.cards_in(answer):
        if datum.data_id == data_id:
            return json_reply({"html": _html(request, datum, answer)})
    raise NotFound("card")


card_view = endpoint(GET=read)
