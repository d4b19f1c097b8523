"""Settings of a host project that traces its requests into a file."""

import json
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from config.settings import *  # noqa: F403
from config.settings import MIDDLEWARE

MIDDLEWARE = [f"{__name__}.request_span", *MIDDLEWARE]

provider = TracerProvider()
exporter = ConsoleSpanExporter(
    out=Path("spans").open("a"),  # noqa: SIM115
    formatter=lambda span: json.dumps(json.loads(span.to_json())) + "\n",
)
# So slow that only a flush exports anything.
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)


def request_span(get_response):
    def middleware(request):
        with trace.get_tracer("host").start_as_current_span(f"{request.method} {request.path}"):
            return get_response(request)

    return middleware
