"""What people think of an answer. It is kept on the session's row, since an ended log cannot grow."""

from typing import Literal
from uuid import UUID

from ..errors import BadRequest, NotFound
from ..models import Session
from . import access, db

COMMENT_LIMIT = 2000

Rating = Literal["up", "down"]


def give(
    caller: access.Caller, session_id: UUID, rating: Rating | None, comment: str | None
) -> dict[str, str | None]:
    """No rating clears both. Without a comment, the earlier one stays if the rating does."""
    access.require_session(caller, session_id, "write")
    if comment is not None:
        comment = comment.replace("\ufeff", "").replace("\r\n", "\n").strip()
        if len(comment) > COMMENT_LIMIT:
            raise BadRequest(f"comment may have at most {COMMENT_LIMIT:,} characters.")
        if comment and not rating:
            raise BadRequest("A comment needs a rating: up or down.")
    row = Session.objects.filter(id=session_id)
    with db.transaction():
        if not (before := row.select_for_update(no_key=True).values_list("rating", "comment").first()):
            raise NotFound("session")
        if comment is None:
            comment = before[1] if before[0] == rating else ""
        row.update(rating=rating or "", comment=comment)
    return {"rating": rating, "comment": comment}
