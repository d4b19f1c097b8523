def test_a_fault_of_the_server_is_json_and_its_cause_is_only_in_the_log(make_site):
    site = make_site()
    server = site.serve()
    alice = server.client()
    session = alice.create("fail")
    alice.finish(session)
    site.sql("UPDATE sessions_app_session SET answer = 'damaged'")
    for client in (alice, server.client(None).sign_in("alice")):
        reply = client.get(f"/sessions/{session}")
        assert (reply.status_code, reply.json()["code"]) == (500, "internal")
        assert "DecodeError" not in reply.text
    assert "DecodeError" in server.output
