"""A scripted Chat Completions server on loopback. It tests machinery, and says nothing of any real model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """`reply` maps the last message's text to an answer's text, to a whole choice (a dict), or to an HTTP status."""

    request_queue_size = 512
    daemon_threads = True

    def __init__(self, reply=lambda prompt: "ok"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.prompts, self.requests = reply, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A killed client drops its connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/responses"):  # as from a proxy that serves only Chat Completions
            self.send_error(404)
            return
        prompt = request["messages"][-1]["content"]
        self.server.requests.append(request)
        self.server.prompts.append(prompt)
        reply = self.server.reply(prompt)
        if isinstance(reply, int):
            status, body = reply, {"error": {"message": f"Scripted {reply}", "type": "scripted"}}
        else:
            choice = {"message": {"role": "assistant", "content": reply}} if isinstance(reply, str) else reply
            status, body = 200, {"id": "c", "object": "chat.completion", "created": 1, "model": "scripted"}
            body["choices"] = [{"index": 0, "finish_reason": "stop", **choice}]
            body["usage"] = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
