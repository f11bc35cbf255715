"""A mock model on loopback. It follows a script, and keeps what it was asked."""

import json
import threading
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .dialects import DIALECTS


def say(text):
    return lambda request: (200, request.dialect.say(text))


def run(command):
    """Calls the agent's shell tool."""
    return lambda request: (200, request.dialect.run(command))


def use(tool, **arguments):
    return lambda request: (200, request.dialect.use(tool, arguments))


def fail(status):
    return lambda request: (status, json.dumps(request.dialect.error(status)))


def reach_the_usage_limit(resets_at):
    return lambda request: request.dialect.usage_limit(int(resets_at))


def find_the_prompt_too_long():
    return lambda request: request.dialect.too_long()


def hang_up():
    """Closes the connection without a word."""
    return lambda _request: (None, "")


def break_off():
    """Closes the connection in the middle of a reply."""
    return lambda request: (200, request.dialect.say("Half of a")[:60])


def stay_silent():
    """Sends a reply with nothing in it."""
    return lambda _request: (200, "")


def decide(choose):
    """Calls `choose(request)` while the agent waits, and takes the step that it returns."""
    return lambda request: choose(request)(request)


class Request:
    """`text` is every string of the conversation so far."""

    def __init__(self, dialect, path, body, headers):
        self.model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        self.headers = headers
        self.dialect = dialect
        self.body = body
        self.strings = list(_strings(body[dialect.history]))
        self.text = "\n".join(self.strings)


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


class Model:
    """Scripts and requests are kept by agent. Past its script, it takes the step `otherwise`."""

    def __init__(self):
        self.url = ""
        self.requests = defaultdict(list)
        self.otherwise = say("Done.")
        self._scripts = defaultdict(deque)

    def script(self, agent, *steps):
        self._scripts[agent].extend(steps)

    def texts(self, agent):
        return [request.text for request in self.requests[agent]]

    def answer(self, path, body, headers):
        dialect = next((d for d in DIALECTS if path.partition("?")[0].endswith(d.path)), None)
        if dialect is None:
            return 404, "{}"
        request = Request(dialect, path, body, headers)
        if not body.get("tools"):  # an errand of the CLI's own, such as finding a title
            return say("{}")(request)
        if ">>> APPROVAL REQUEST END" in request.text:  # Codex has a model review a tool call
            return say('{"outcome": "allow"}')(request)
        self.requests[dialect.agent].append(request)
        script = self._scripts[dialect.agent]
        return (script.popleft() if script else self.otherwise)(request)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """On this status, Codex's built-in provider gives up its WebSocket without retries."""
        self.send_error(426 if self.headers["Upgrade"] else 501)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, text, *headers = self.server.model.answer(self.path, body, str(self.headers))
        if status is None:
            return
        with suppress(ConnectionError):  # the agent may have been stopped meanwhile
            self.send_response(status)
            self.send_header(
                "Content-Type", "text/event-stream" if status == 200 else "application/json"
            )
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_model():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.model = Model()
        server.model.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server.model
        finally:
            server.shutdown()
            thread.join()
