"""OpenTelemetry spans, by its GenAI conventions. Until the project sets a tracer provider, none is made."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .conf import config

Attributes = dict[str, Any]

FLUSH_MILLISECONDS = 2000

_tracer = trace.get_tracer("unbroken")
_w3c = TraceContextTextMapPropagator()


class Span:
    """Its methods take functions, so that nothing is computed for a span that nobody records."""

    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def set(self, attributes: Callable[[], Attributes]) -> None:
        if self._span.is_recording():
            self._span.set_attributes({name: value for name, value in attributes().items() if value})

    def set_content(self, content: Callable[[], Attributes]) -> None:
        """What users, models and tools wrote. It is left out unless `TRACE_CONTENT` asks for it."""
        if config().trace_content:
            self.set(lambda: {name: _as_text(value) for name, value in content().items() if value})

    def fail(self, kind: str) -> None:
        """Only the kind of failure: its message may quote a prompt."""
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


_OFF = contextlib.nullcontext(Span(trace.INVALID_SPAN))


def span(
    name: str, parent: dict[str, str] | None = None, calls_out: bool = False
) -> contextlib.AbstractContextManager[Span]:
    """The current span inside this block. `parent` is what `carried` gave, perhaps in another process."""
    return _span(name, parent, calls_out) if _is_on() else _OFF


def carried() -> dict[str, str]:
    """The current span's place in its trace, to be stored."""
    carrier: dict[str, str] = {}
    if _is_on():
        _w3c.inject(carrier)
    return carrier


def flush() -> None:
    """For a process that is about to end without running its exit hooks."""
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush(FLUSH_MILLISECONDS)


def messages(role: str, text: str) -> list[Attributes]:
    return [{"role": role, "parts": [{"type": "text", "content": text}]}] if text else []


def _is_on() -> bool:
    return type(trace.get_tracer_provider()) not in (trace.ProxyTracerProvider, trace.NoOpTracerProvider)


@contextlib.contextmanager
def _span(name: str, parent: dict[str, str] | None, calls_out: bool) -> Iterator[Span]:
    with _tracer.start_as_current_span(
        name,
        _w3c.extract(parent) if parent else None,
        trace.SpanKind.CLIENT if calls_out else trace.SpanKind.INTERNAL,
        record_exception=False,
        set_status_on_exception=False,
    ) as started:
        span = Span(started)
        try:
            yield span
        except asyncio.CancelledError:
            started.set_attribute("unbroken.cut_short", True)
            raise
        except Exception as error:
            code = getattr(error, "code", None) if type(error).__module__.startswith(__package__) else None
            span.fail(code or type(error).__qualname__)
            raise


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
