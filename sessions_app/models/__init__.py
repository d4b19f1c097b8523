from .columns import MARK_LENGTH, NAME_LENGTH
from .files import Attachment, FileChunk, StoredFile
from .logs import Event, EventPack, JournalPack, JournalRecord, Pack, SearchEntry
from .sessions import LIVE, RATED, UNFINISHED, UNPACKED, Conversation, Decision, Session, Worker
from .usage import OF_SESSION, GuestSession, OpenStream, Tally, UsageRecord
from .users import DeletedUser, Token

__all__ = [
    "LIVE",
    "MARK_LENGTH",
    "NAME_LENGTH",
    "OF_SESSION",
    "RATED",
    "UNFINISHED",
    "UNPACKED",
    "Attachment",
    "Conversation",
    "Decision",
    "DeletedUser",
    "Event",
    "EventPack",
    "FileChunk",
    "GuestSession",
    "JournalPack",
    "JournalRecord",
    "OpenStream",
    "Pack",
    "SearchEntry",
    "Session",
    "StoredFile",
    "Tally",
    "Token",
    "UsageRecord",
    "Worker",
]
