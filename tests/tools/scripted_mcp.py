"""An MCP server of the 2025 protocol behind an HTTP gateway. A call's arguments say what it gets back."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedMcp(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.names = ["do"]
        self.sessions = set()
        self.unknown_session_status = 404
        self.throttling = False
        self.refusals = 0
        self.calls = []
        self.gate = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = self.message.get("method")
        if server.throttling:
            server.refusals += 1
            self._send(429, headers={"Retry-After": "7"})
        elif method == "initialize":
            server.sessions.add(session := uuid.uuid4().hex)
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "crm", "version": "1"}}
            about |= {"capabilities": {"tools": {}}, "instructions": "Search before you delete.\n"}
            self._reply({"result": about}, {"Mcp-Session-Id": session})
        elif self.headers["Mcp-Session-Id"] not in server.sessions:
            self._send(server.unknown_session_status)
        elif method == "tools/list":
            schemas = {
                "inputSchema": {"type": "object"},
                "outputSchema": {"type": "object", "required": ["n"]},
            }
            self._reply({"result": {"tools": [{"name": name, **schemas} for name in server.names]}})
        elif method == "tools/call":
            server.calls.append(self.message["params"]["name"])
            self._play(**self.message["params"]["arguments"])
        else:
            self._send(202)

    def _play(self, status=None, body="", media_type="text/html", hold=False, **reply):
        if hold:
            self.server.gate.wait(30)
        if status:
            self._send(status, body, {"Content-Type": media_type})
        elif reply:
            self._reply(reply)

    def _reply(self, fields, headers=None):
        data = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], **fields})
        self._send(200, f"data: {data}\n\n", {"Content-Type": "text/event-stream", **(headers or {})})

    def _send(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass
