"""As much of the Files API as it takes to attach a file, and to read one that an answer gave."""

import time

from django.http import HttpRequest, HttpResponse

from ....store.access import Caller
from ...endpoint import json_reply
from ...files import uploaded
from ...routes import UPLOAD, on


@on(UPLOAD)
def upload(request: HttpRequest, caller: Caller) -> HttpResponse:
    file = uploaded(request, caller)
    return json_reply(
        {
            "id": file.id,
            "object": "file",
            "bytes": file.size,
            "filename": file.name,
            "created_at": int(time.time()),
            "purpose": "user_data",
            "status": "processed",
        }
    )
