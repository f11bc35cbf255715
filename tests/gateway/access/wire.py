"""A real daemon, reached on loopback by clients that we did not write."""

import json
import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

from websockets.sync.client import connect

from tests.support.waiting import TIMEOUT


def call(method, /, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def code_of(answer):
    """The slug of a response's error, or None."""
    return answer["error"]["data"]["code"] if "error" in answer else None


def exchange(peer, frame):
    peer.send(json.dumps(frame))
    return json.loads(peer.recv(TIMEOUT))


def response_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        response.body = response.read()
        return response


class Daemon:
    def __init__(self, shell):
        self.shell = shell
        self.operator = shell.client()
        self.url = self.operator.status().url
        self.address = ("127.0.0.1", urlsplit(self.url).port)

    @property
    def token(self):
        return (self.shell.home / "operator.token").read_text().strip()

    @property
    def log(self):
        return (self.shell.home / "daemon.log").read_text()

    def ask(self, method, path, token=None, body=None, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        with closing(HTTPConnection(*self.address, timeout=TIMEOUT)) as connection:
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                response.body = response.read()
                return response

    def post(self, token, frame, query=""):
        response = self.ask("POST", f"/v1{query}", token, json.dumps(frame))
        assert response.status == 200, response.body
        return json.loads(response.body)

    def status_for(self, token, query=""):
        return self.ask("POST", f"/v1{query}", token, json.dumps(call("whoami"))).status

    def websocket(self, token, query=""):
        headers = {"Authorization": f"Bearer {token}"}
        # With a limit, unread notifications would hide the daemon's reply to the closing frame.
        return connect(self.url + query, additional_headers=headers, proxy=None, max_queue=None)

    @contextmanager
    def posting(self, token, frame=None, length=None, headers=""):
        """A socket on which a POST has been sent, or with a `length` only its head."""
        body = json.dumps(frame) if frame else ""
        host = f"Host: localhost:{self.address[1]}"
        head = f"POST /v1 HTTP/1.1\r\n{host}\r\nAuthorization: Bearer {token}\r\n{headers}"
        with socket.create_connection(self.address, TIMEOUT) as connection:
            connection.sendall(
                f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode()
            )
            yield connection

    def browser_token(self, **options):
        link = self.operator.call("web.link", options)["url"].partition("#link=")[2]
        return json.loads(self.ask("POST", "/v1/login", link).body)["token"]
