"""What a call that brought no result means. Only one that surely did not run may invite another try."""

import httpx2
import mcp
from mcp import types

from ..definition import OutcomeUnknown, ToolError
from .connection import Call

# These say that a reply was lost, late or unreadable, and not what became of the call.
NO_VERDICT = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


def unavailable(server: str) -> ToolError:
    return ToolError(f"Not run: the MCP server {server} is not available.")


def never_sent(call: Call, error: Exception) -> bool:
    return call.response is None and isinstance(error.__cause__, NEVER_SENT)


def status_of(call: Call) -> int | None:
    return call.response.status_code if call.response else None


def explained(server: str, call: Call, error: Exception) -> ToolError:
    status = status_of(call)
    if never_sent(call, error):
        return unavailable(server)
    if not isinstance(error, mcp.MCPError):
        return _unknown(f"The reply of {server} could not be read ({type(error).__name__}).")
    if call.response and status == 429:
        wait = call.response.headers.get("Retry-After", "")
        when = f"in {wait} s" if wait.isdecimal() else "later"
        return ToolError(f"Not run: the MCP server {server} has had too many requests. Try again {when}.")
    if status and (status >= 500 or status == 408):
        return _unknown(f"The MCP server {server} gave no result (HTTP {status}).")
    if status and status >= 300:
        # The SDK's message for a redirect quotes its address, which may hold a token.
        said = f": {error.message}" if status >= 400 else "."
        return ToolError(f"Not run: the MCP server {server} refused the call (HTTP {status}){said}")
    # An invalid request with a good status is the SDK's word for a reply that is not MCP, such as a page.
    if error.code in NO_VERDICT or (status and error.code == types.INVALID_REQUEST):
        return _unknown(f"No result came from the MCP server {server}: {error.message.rstrip('.')}.")
    return ToolError(error.message)


def _unknown(cause: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"{cause} The outcome is unknown: the call may still have taken effect.")
