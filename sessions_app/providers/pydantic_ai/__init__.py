"""Anthropic, Gemini, Bedrock and OpenAI Responses, through pydantic-ai's `direct` interface."""

from .provider import PydanticAI

__all__ = ["PydanticAI"]
