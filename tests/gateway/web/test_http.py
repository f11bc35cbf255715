"""What the gateway answers to plain HTTP and to a browser's handshake. These need no browser."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

import pytest
import trio

from moot.actors.api.secrets import Secrets
from moot.actors.api.tokens import BROWSER_SECONDS, LINK_SECONDS, Tokens
from moot.actors.base.home import Home
from moot.storage.errors import MootError

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


class Site:
    def __init__(self, operator):
        self._operator = operator
        self.address = ("127.0.0.1", urlsplit(operator.status().url).port)

    def new_link(self):
        return self._operator.call("web.link")["url"].partition("#link=")[2]

    def ask(self, path, method="GET", **headers):
        with closing(HTTPConnection(*self.address)) as connection:
            connection.request(method, path, headers=headers)
            with connection.getresponse() as response:
                response.body = response.read()
                return response

    def login(self, secret, **headers):
        return self.ask("/v1/login", "POST", Authorization=f"Bearer {secret}", **headers)

    def shake_hands(self, token, **headers):
        offer = {"Sec-WebSocket-Protocol": f"moot.v1, moot.bearer.{token}"}
        return self.ask("/v1", **UPGRADE, **offer, **headers)

    def status_for(self, *pieces):
        with socket.create_connection(self.address) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                connection.sendall(piece)
            with HTTPResponse(connection) as response:
                response.begin()
                return response.status


@pytest.fixture
def site(operator):
    return Site(operator)


def test_only_the_apps_own_files_are_served_and_junk_is_refused(site):
    page = site.ask("/?from=bookmark")
    assert b"<title>moot</title>" in page.body
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert site.ask("/main.js", "HEAD").headers["Content-Type"].startswith("text/javascript")
    for path in "/../site.py", "/%2e%2e/site.py", "/core", "/v1", "/v1/login":
        assert site.ask(path).status == 404
    assert site.ask("/", Host="rebound.example").status == 403
    assert site.ask("/", Host="h\xe9").status == 403
    assert site.status_for(b"\x16\x03\x01 not http\r\n\r\n") == 400
    assert site.status_for(b"GET / HTTP/1.1\r\nX: ".ljust(32 << 10, b"x")) == 431

    headers = UPGRADE | {"Host": f"localhost:{site.address[1]}"}
    headers["Authorization"] = "Bearer " + json.loads(site.login(site.new_link()).body)["token"]
    head = "".join(["GET /v1 HTTP/1.1\r\n", *(f"{k}: {v}\r\n" for k, v in headers.items()), "\r\n"])
    assert site.status_for(*(character.encode() for character in head)) == 101


def test_a_handshake_needs_a_token_bought_with_a_link_and_the_right_host_and_origin(moot, site):
    link = site.new_link()
    assert site.shake_hands(link).status == 401
    assert site.login(link, Origin="http://rebound.example").status == 403
    assert site.login(link, Host="rebound.example").status == 403
    token = json.loads(site.login(link).body)["token"]
    assert site.login(link).status == 401

    accepted = site.shake_hands(token)
    assert (accepted.status, accepted.headers["Sec-WebSocket-Protocol"]) == (101, "moot.v1")
    for origin in "null", "http://127.0.0.1:1", "http://rebound.example":
        assert site.shake_hands(token, Origin=origin).status == 403
    assert site.shake_hands(token, Host="rebound.example").status == 403
    for wrong in "", "web.", "web.\xb2.0", token[:-1], token.replace("web.", "web.9"):
        assert site.shake_hands(wrong).status == 401

    worker = moot.session("worker")
    assert site.login(worker.env["MOOT_TOKEN"]).status == 401
    assert worker("web", code=1).error["code"] == "forbidden"
    assert worker("web", "--revoke", code=1).error["code"] == "forbidden"


def is_refused(browsers, secret, now):
    try:
        browsers.exchange(secret, now)
    except MootError as error:
        return error.code == "unauthorized"
    return False


def test_links_and_tokens_expire_and_use_renews_a_token(tmp_path):
    browsers = Tokens(Secrets(Home(tmp_path))).browsers
    assert is_refused(browsers, browsers.new_link(0), LINK_SECONDS)
    token = browsers.exchange(browsers.new_link(0), 0)
    renewed = browsers.exchange(token, BROWSER_SECONDS - 1)
    assert is_refused(browsers, token, BROWSER_SECONDS)
    assert not is_refused(browsers, renewed, BROWSER_SECONDS)


def test_a_token_outlives_a_restart_but_not_revoking_or_a_new_operator_token(tmp_path):
    def restarted():
        return Tokens(Secrets(Home(tmp_path))).browsers

    browsers = restarted()
    token, unused = browsers.exchange(browsers.new_link(0), 0), browsers.new_link(0)
    assert not is_refused(restarted(), token, 1)
    trio.run(browsers.revoke)
    assert is_refused(browsers, unused, 1)
    assert is_refused(restarted(), token, 1)

    token = browsers.exchange(browsers.new_link(0), 0)
    (tmp_path / "operator.token").unlink()
    assert is_refused(restarted(), token, 1)
