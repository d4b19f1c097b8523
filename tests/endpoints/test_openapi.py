"""The OpenAPI document, checked against the server."""

import re

import jsonschema_rs
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from sessions_app import urls
from tests.support.callers import new_user

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
OPERATIONS = {
    "createSession": 201,
    "getSession": 200,
    "cancelSession": 202,
    "streamSession": 200,
    "decideToolCall": 202,
    "answerQuestion": 404,  # the demo model asks none
    "getCard": 404,  # that session has none
    "rateSession": 200,
    "listConversations": 200,
    "getConversation": 200,
    "renameConversation": 200,
    "deleteConversation": 204,
    "uploadFile": 400,  # at least of an empty one
    "getFile": 200,
    "discardFile": 409,
    "checkHealth": 200,
}


@pytest.fixture(scope="module")
def schema(shared_server):
    return schemathesis.openapi.from_url(f"{shared_server().url}/openapi.json")


def denied_session(client):
    file = client.post("/files", files={"file": ("a.txt", b"words")}).json()["id"]
    session = client.create("approve", model="demo", files=[file])
    call = client.until(session, "tool_approval")[-1]["toolCallId"]
    client.decide(session, call, False)
    client.cancel(session)
    return {
        "fileId": file,
        "sessionId": session,
        "toolCallId": call,
        "requestId": call,
        "dataId": f"card:{call}",
        "conversationId": client.answer(session)["conversationId"],
    }


@pytest.fixture(scope="module")
def owner(shared_server):
    client = shared_server().client(new_user(shared_server().site))
    return client, denied_session(client)


def test_the_document_is_valid_openapi(schema):
    schema.validate()
    assert {each.ok().definition.raw["operationId"] for each in schema.get_all_operations()} == set(
        OPERATIONS
    )


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.slow
def test_the_server_keeps_to_the_document(schema, owner, name):
    client, ids = owner
    if name == "deleteConversation":
        ids = {"conversationId": client.answer(client.create())["conversationId"]}
    operation, seen = schema.find_operation_by_id(name), set()
    modes = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

    @settings(max_examples=30)
    @given(st.one_of(modes[:1] if name == "checkHealth" else modes), st.sampled_from([True, True, False]))
    def check(case, real_ids):
        if real_ids:
            case.path_parameters = {key: ids[key] for key in case.path_parameters or {}}
        reply = case.call(headers={"Authorization": client.headers["Authorization"]})
        case.validate_response(reply, checks=CHECKS)
        seen.add(reply.status_code)

    check()
    assert OPERATIONS[name] in seen


def test_real_events_fit_their_schema(schema, owner):
    client, ids = owner
    event = jsonschema_rs.validator_for({**schema.raw_schema, "$ref": "#/components/schemas/Event"})
    for session in (ids["sessionId"], client.create(), client.create("fail", model="demo")):
        for each in client.finish(session):
            event.validate(each)
    assert not event.is_valid({"id": "2", "type": "text_delta"})


def test_the_document_has_every_core_route_and_field(schema, owner):
    client, ids = owner
    described = {
        f"{method.upper()} {re.sub('{.*?}', '*', path[1:])}"
        for path, methods in schema.raw_schema["paths"].items()
        for method in methods
    }
    served = {
        f"{method} {re.sub('<.*?>', '*', str(each.pattern))}"
        for each in urls.urlpatterns
        for method in getattr(each.callback, "unbroken_handlers", ())
        if str(each.pattern).startswith(("sessions", "conversations", "files"))
    }
    assert described == served | {"GET healthz"}
    snapshot = schema.raw_schema["components"]["schemas"]["Snapshot"]
    assert snapshot["properties"].keys() == client.snapshot(ids["sessionId"]).keys()
