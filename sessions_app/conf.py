"""The `UNBROKEN` setting, parsed and checked once."""

from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

FAKE = "sessions_app.testing._provider"  # every entry's provider inside `fake_model`
DEMO = "demo"
MIB = 2**20

Limit = Annotated[int, msgspec.Meta(ge=0)]  # 0 means no limit
Size = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Amount = Annotated[float, msgspec.Meta(ge=0)]


class _Section(msgspec.Struct, rename="upper", forbid_unknown_fields=True, dict=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # holds keys, which must stay out of tracebacks


class Model(_Section):
    """One entry of `MODELS`."""

    name: str = ""  # its key there
    label: str = ""
    provider: str = "chat-completions"  # or `pydantic-ai`, `demo`, or a provider class's dotted path
    model: str = ""  # the provider's own name for it, if that differs from the key
    base_url: str = ""
    api_key: str = ""
    headers: dict[str, str] = {}
    system_prompt: str = ""
    params: dict[str, Any] = {}
    tools: list[str] | None = None  # None: those of `TOOLS`
    mcp_servers: list[str] | None = None  # None: all of `MCP_SERVERS`
    context_tokens: Limit = 0
    file_kinds: list[Literal["image", "pdf"]] | None = None  # that it takes as they are; None: find out
    input_price: Amount = 0  # for a million tokens
    cached_input_price: Amount | None = None  # None: as other input
    output_price: Amount = 0
    fallback: str = ""  # the entry that is asked when this one fails for good
    producer: str = ""  # dotted path of an async generator of events, in place of a provider
    idempotent: bool = False  # that generator is safe to run again after a crash

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class McpServer(_Section):
    """One entry of `MCP_SERVERS`."""

    command: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    approval: bool = True
    idempotent: bool = False
    guests: bool = False


class Config(_Section):
    """Every key of the setting, with its default. docs/settings.md says what each does."""

    data_dir: str = ""
    model: str = ""
    provider: str = "chat-completions"
    base_url: str = ""
    api_key: str = ""
    system_prompt: str = ""
    params: dict[str, Any] = {}
    context_tokens: Limit = 0
    models: dict[str, Model] = {}
    title_model: str = ""  # a key of `models`
    tools: list[str] = []
    mcp_servers: dict[str, McpServer] = {}

    # Dotted paths.
    assistants: dict[Annotated[str, msgspec.Meta(min_length=1, max_length=100)], str] = {}
    authenticate: str = ""
    scope: str = ""
    subject_models: list[str] | None = None  # labels; None: any model may be a subject

    guests: bool = False
    cors_origins: list[str] = []
    trace_content: bool = False
    file_storage: str = ""  # a key of STORAGES; otherwise files are in the database
    keep_events_days: Amount | None = None
    keep_conversations_days: Amount | None = None

    max_active_per_user: Limit = 8
    max_starts_per_minute: Limit = 60
    max_streams_per_user: Limit = 64
    max_tokens_per_day: Limit = 0
    max_guest_tokens_per_day: Size = 1_000_000
    max_stored_bytes_per_user: Limit = 1024 * MIB
    max_active_per_worker: Limit = 2000
    max_background: Size = 16
    max_body_bytes: Size = 4 * MIB
    max_file_bytes: Size = 20 * MIB
    max_answer_bytes: Size = 8 * MIB
    max_answer_seconds: Seconds = 3600
    max_tool_rounds: Size = 25
    max_tool_output_bytes: Size = MIB // 4
    tool_seconds: Seconds = 120
    tool_threads: Size = 16

    stall_seconds: Seconds = 300
    lease_seconds: Seconds = 10
    drain_seconds: Amount = 25
    ping_seconds: Seconds = 15

    @cached_property
    def default_model(self) -> str:
        return self.model or next(iter(self.models), DEMO)

    @cached_property
    def offered_models(self) -> dict[str, Model]:
        """Every model that a session may name, the default first."""
        shorthand = Model(
            provider=self.provider,
            params=self.params,
            base_url=self.base_url,
            api_key=self.api_key,
            system_prompt=self.system_prompt,
            context_tokens=self.context_tokens,
        )
        return {
            name: msgspec.structs.replace(
                entry,
                name=name,
                label=entry.label or name,
                model=entry.model or name,
                provider=DEMO if name == DEMO else entry.provider,
            )
            for name, entry in ({self.default_model: shorthand} | self.models).items()
        }


@cache
def config() -> Config:
    try:
        # Not strict, so that values from the environment may be strings.
        return msgspec.convert(getattr(settings, "UNBROKEN", {}), Config, strict=False)
    except msgspec.ValidationError as error:
        raise ImproperlyConfigured(f"The UNBROKEN setting is wrong: {error}") from None


@receiver(setting_changed)
def _forget_config(setting: str, **_: object) -> None:
    if setting == "UNBROKEN":
        config.cache_clear()
