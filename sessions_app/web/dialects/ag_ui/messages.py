"""A thread's messages: those that a client posts, and a stored prompt as one of them."""

from typing import Any, Literal

import msgspec

from ....models import Session
from ...bodies import converted
from ..chats import prompt_id
from ..encoder import Json
from ..items import file_url
from ..prompts import Attachment, Content, data_url
from ..replies import Output
from ..requests import Key


class _Source(msgspec.Struct, rename="camel"):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None


class _Part(Content):
    source: _Source | None = None
    metadata: Any = None

    def attachment(self) -> Attachment | None:
        if not (source := self.source):
            return None
        if source.type == "file":
            return Attachment(file_id=source.value)
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        url = data_url(source.value, source.mime_type) if source.type == "data" else source.value
        return Attachment(url=url, name=str(name or ""))


class Posted(msgspec.Struct, rename="camel"):
    id: Key
    role: Literal["system", "developer", "user", "assistant", "reasoning", "tool", "activity"]
    content: Any = None
    tool_calls: list[Any] | None = None
    tool_call_id: str = ""
    error: str | None = None

    @property
    def parts(self) -> str | list[_Part]:
        return self.content if isinstance(self.content, str) else converted(self.content, list[_Part])

    @property
    def output(self) -> Output:
        return Output(self.tool_call_id, self.content or self.error, failed=self.error is not None)


def prompt_message(session: Session, site: str) -> Json:
    files = [
        {
            "type": "image" if file.media_type.startswith("image/") else "document",
            "source": {"type": "url", "value": file_url(site, file.id), "mimeType": file.media_type},
            "metadata": {"filename": file.name},
        }
        for file in session.asked.files
    ]
    text = [{"type": "text", "text": session.prompt}] if session.prompt else []
    return {"id": prompt_id(session), "role": "user", "content": [*text, *files] if files else session.prompt}
