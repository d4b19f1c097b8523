"""A tool's schema and argument checks, from its type hints."""

from annotationlib import Format, ForwardRef
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_type_hints

import pydantic
from django.core.exceptions import ImproperlyConfigured
from pydantic.json_schema import GenerateJsonSchema

from .arguments import wrong_arguments
from .definition import ToolContext, signature_of


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats a name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.context: str | None = None  # the parameter that takes a `ToolContext`
        self._names: dict[str, str] = {}
        try:
            self._model: type[pydantic.BaseModel] = pydantic.create_model(
                "Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **self._fields(function)
            )
            self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            cause = str(error).partition("\n")[0].partition(" Set `")[0]
            raise ImproperlyConfigured(
                f"The parameters of the tool {function.__name__} cannot be described to a model: {cause}"
            ) from error
        del self.schema["title"]

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = self._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise wrong_arguments((fault["loc"], fault["msg"]) for fault in error.errors()) from None
        return {name: getattr(checked, field) for field, name in self._names.items()}

    def _fields(self, function: Callable[..., Any]) -> dict[str, Any]:
        # The return type is not needed, and may be one that only a type checker imports.
        hints = get_type_hints(function, include_extras=True, format=Format.FORWARDREF)
        fields: dict[str, Any] = {}
        for name, parameter in signature_of(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be passed by its name.")
            hint = hints.get(name, Any)
            if isinstance(hint, ForwardRef):
                hint = hint.evaluate()  # its error names what is missing
            if ToolContext in (hint, *get_args(hint)):
                self.context = name
                continue
            # Under an alias, since a pydantic model keeps names such as `json` and `copy` for itself.
            field = f"field_{len(fields)}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (Annotated[hint, pydantic.Field(alias=name)], default)
            self._names[field] = name
        return fields
