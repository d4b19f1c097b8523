"""Text that every database stores and every encoder accepts."""

from typing import Any


def clean(text: str) -> str:
    """Join split surrogate pairs; turn NUL and lone halves into U+FFFD."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


def clean_json(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean_json(key): clean_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean_json(item) for item in value]
    return value


def byte_length(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def estimate_tokens(size_in_bytes: int) -> int:
    """Three bytes a token: about right for Chinese and code, and on the high side for English."""
    return -(-size_in_bytes // 3)
