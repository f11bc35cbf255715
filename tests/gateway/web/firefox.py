"""The system's Firefox, driven over WebDriver BiDi with real clicks and keys."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import psutil
from websockets.sync.client import connect

from tests.support.waiting import TIMEOUT, eventually

_FIND = """(selector, text) => [...document.querySelectorAll(selector)].find((element) =>
    element.checkVisibility() && element.ariaDisabled !== "true" && !element.disabled &&
    (element.ariaLabel ?? element.textContent).includes(text))"""


class Firefox:
    def __init__(self, connection):
        self._connection, self._ids = connection, count()
        self.errors = []
        # The proxy's certificate is made by the test.
        self._call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def open(self, url, width, height):
        size = {"width": width, "height": height}
        self._call("browsingContext.setViewport", context=self._tab, viewport=size)
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def find(self, selector, text=""):
        """Waits for a visible and enabled element that has the text in it, or in its label."""
        arguments = [{"type": "string", "value": value} for value in (selector, text)]
        call = {"functionDeclaration": _FIND, "arguments": arguments, "awaitPromise": False}

        def look():
            found = self._call("script.callFunction", target={"context": self._tab}, **call)
            return found["result"].get("sharedId")

        return {"sharedId": eventually(look)}

    def click(self, selector, text=""):
        origin = {"type": "element", "element": self.find(selector, text)}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        press = [{"type": type, "button": 0} for type in ("pointerDown", "pointerUp")]
        self._perform("pointer", [move, *press])

    def type(self, label, text):
        self.click("input, textarea", label)
        self.press(text)

    def press(self, keys):
        strokes = [{"type": type, "value": key} for key in keys for type in ("keyDown", "keyUp")]
        self._perform("key", strokes)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._call("input.performActions", context=self._tab, actions=[source])

    def _call(self, method, **params):
        id = next(self._ids)
        self._connection.send(json.dumps({"id": id, "method": method, "params": params}))
        while (answer := json.loads(self._connection.recv(TIMEOUT))).get("id") != id:
            if answer["params"]["level"] == "error":
                self.errors.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def open_firefox(path, profile):
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        _keep_off_the_network(profile, dead_end.getsockname()[1])
        flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen([path, *flags], env={"HOME": profile, "PATH": "/usr/bin"}, **quiet)
        try:
            address = profile / "WebDriverBiDiServer.json"
            port = json.loads(eventually(lambda: address.exists() and address.read_text()))
            url = f"ws://127.0.0.1:{port['ws_port']}/session"
            with connect(url, proxy=None, open_timeout=TIMEOUT) as connection:
                yield Firefox(connection)
        finally:
            for one in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    one.kill()
            process.wait()


def _keep_off_the_network(profile, port):
    """All but loopback goes to a port that takes no connections."""
    settings = {"type": 1, "failover_direct": False, "allow_bypass": False}
    settings |= {"http": "127.0.0.1", "http_port": port, "ssl": "127.0.0.1", "ssl_port": port}
    lines = [f'user_pref("network.proxy.{k}", {json.dumps(v)});' for k, v in settings.items()]
    (profile / "user.js").write_text(
        "\n".join([*lines, 'user_pref("network.dns.disabled", true);'])
    )
