"""What each server's errors are taken to mean. The words are those of the servers."""

import pytest

from sessions_app.conf import Model
from sessions_app.providers.failures import refusal
from sessions_app.providers.wording import stated_limit


def error(status, message, **fields):
    return refusal(Model(name="m", model="gpt-6"), status, {"error": {"message": message, **fields}})


TOO_LARGE = [
    (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192),
    (400, "Input tokens exceed the configured limit of 272,000 tokens.", 272000),
    (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.", 30000),
    (413, "Request too large on tokens per minute (TPM): Limit 8000, Requested 8590, try again.", 8000),
    (400, "prompt is too long: 213462 tokens > 200000 maximum", 200000),
    (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575),
    (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131072),
    (400, "request (6010 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
    (400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", 30720),
    (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
    (400, "Your request exceeded model token limit: 8192 (requested: 9000)", 8192),
    (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", 4096),
    (400, "Input is too long for requested model.", 0),
    (400, "Too many input tokens.", 0),
    (400, "Invalid 'messages[0].content': string too long. Expected a maximum length of 1048576", 0),
    (400, "Payload size exceeds the limit: 20971520 bytes.", 0),
    (500, "the input length exceeds the context length", 0),
    (200, "Context size has been exceeded.", 0),
    (400, "Prompt 超长", 0),
    (413, "", 0),
]


@pytest.mark.parametrize(("status", "message", "limit"), TOO_LARGE)
def test_too_large_is_known_in_any_words_and_status(status, message, limit):
    found = error(status, message)
    assert (found.code, found.retryable, stated_limit(found.said)) == ("context_length", False, limit)


NO_QUOTA = {"code": "insufficient_quota"}
SEE_LIMITS = "For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit"
OTHERS = [
    (429, "Too many tokens, please wait before trying again.", {}, "rate_limited"),
    (
        429,
        "Rate limit reached on tokens per min: Limit 30000, Used 29000, Requested 2000.",
        {},
        "rate_limited",
    ),
    (429, "Allocated quota exceeded, please increase your quota limit.", NO_QUOTA, "rate_limited"),
    (429, f"You exceeded your current quota. {SEE_LIMITS}", NO_QUOTA, "rate_limited"),
    (429, "Free allocated quota exceeded.", NO_QUOTA, "model_quota"),
    (429, "You exceeded your current quota, please check your plan.", NO_QUOTA, "model_quota"),
    (400, "Invalid 'tools': array too long. Expected an array with maximum length 128", {}, "model_refused"),
    (400, "max_tokens is too large: 9000. This model supports at most 4096 tokens", {}, "model_refused"),
    (400, "Output data may be unsuitable.", {"code": "data_inspection_failed"}, "content_filter"),
    (400, "<400> InternalError.Algo.DataInspectionFailed: Input text data", {}, "content_filter"),
    (500, "context deadline exceeded", {}, "model_error"),
]


@pytest.mark.parametrize(("status", "message", "fields", "code"), OTHERS)
def test_what_only_sounds_alike_is_told_apart_and_quoted(status, message, fields, code):
    found = error(status, message, **fields)
    assert (found.code, found.message.endswith(message)) == (code, True)


def test_the_users_own_words_in_an_error_decide_nothing():
    detail = [{"loc": ["body", "seed"], "msg": "Not permitted", "input": "maximum context length is 300"}]
    found = refusal(Model(), 422, {"detail": detail})
    assert (found.code, found.said) == ("model_refused", "body.seed: Not permitted")


@pytest.mark.parametrize(
    ("message", "fields", "seconds"),
    [
        ("Quota.", {"details": [{"@type": "google.rpc.RetryInfo", "retryDelay": "34s"}]}, 34),
        ("Please try again in 1m2.5s.", {}, 62.5),
        ("Please try again in 250ms.", {}, 0.25),
        ("Please retry after 20 seconds.", {}, 20),
        ("Please try again in 5 fortnights.", {}, None),
    ],
)
def test_a_delay_in_the_body_is_read(message, fields, seconds):
    assert error(429, message, **fields).retry_after == seconds


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Function tools with reasoning_effort are not supported. To use them, use /v1/responses"),
        (404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ],
)
def test_a_model_that_needs_another_api_says_what_to_set(status, message):
    advice = "UNBROKEN_PROVIDER=pydantic-ai and UNBROKEN_MODEL=openai:gpt-6 "
    assert advice in error(status, message).message
