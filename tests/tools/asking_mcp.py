"""An MCP server of the 2025 protocol, on stdio, where a question does not say which call it is for."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
ABOUT = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "old", "version": "1"}, "capabilities": {}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


held = []
for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize", "id": number}:
            send(id=number, result=ABOUT)
        case {"method": "tools/list", "id": number}:
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("paint", "hold")]
            send(id=number, result={"tools": tools})
        case {"method": "tools/call", "id": number, "params": {"name": name, "arguments": {"thing": thing}}}:
            held.append((number, thing))
            while name == "paint" and held:  # a held call asks its question together with the next
                number, thing = held.pop()
                question = {"message": f"Which colour for {thing}?", "requestedSchema": SCHEMA}
                send(id=f"for {number}", method="elicitation/create", params=question)
        case {"id": str(asked), "result": answer}:
            text = answer.get("content", {}).get("colour", answer["action"])
            send(id=int(asked.removeprefix("for ")), result={"content": [{"type": "text", "text": text}]})
        case {"method": _, "id": number}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
