"""Why a request or a run was not carried out, in a form that every interface can show."""


class Refusal(Exception):
    shared_by = ""  # "network" or "guests", for a limit that other guests' use counts toward

    def __init__(self, status: int, code: str, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.retry_after = retry_after


class BadRequest(Refusal):
    def __init__(self, message: str, code: str = "bad_request") -> None:
        super().__init__(400, code, message)


class Forbidden(Refusal):
    def __init__(self, message: str, code: str = "forbidden") -> None:
        super().__init__(403, code, message)


class NotFound(Refusal):
    def __init__(self, what: str = "session") -> None:
        super().__init__(404, "not_found", f"There is no such {what}.")


class Busy(Refusal):
    def __init__(self) -> None:
        super().__init__(409, "busy", "This conversation is still answering. Wait for it, or stop it.")


class TooLarge(Refusal):
    def __init__(self, limit: int) -> None:
        super().__init__(413, "too_large", f"The request is larger than the limit of {limit:,} bytes.")


class Unavailable(Refusal):
    def __init__(
        self, message: str = "The database is unavailable. Try again shortly.", code: str = "unavailable"
    ) -> None:
        super().__init__(503, code, message, retry_after=1)


class Locked(Unavailable):
    """The transaction gave up on a locked row, so it is known to have changed nothing."""

    def __init__(self) -> None:
        super().__init__("Another transaction has locked this conversation. Try again shortly.")


class Overloaded(Unavailable):
    def __init__(self) -> None:
        super().__init__("The server is at its capacity. Try again shortly.", "overloaded")


class RunFailure(Exception):
    """Unless the run's code catches it, it ends the answer in an `error` with this message and code."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Interrupted(RunFailure):
    """A step or a call was cut short, and may or may not have taken effect."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "interrupted")


class CallFailed(RunFailure):
    """A tool that the run's code called was `denied`, or ended in an `error`."""

    def __init__(self, tool: str, status: str, output: str) -> None:
        super().__init__(f"{tool}: {output}", "denied" if status == "denied" else "tool_failed")
        self.status = status
        self.output = output
