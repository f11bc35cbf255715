"""What goes between the page and the daemon, and posts in bulk."""

import json

from websockets.sync.client import connect


def intercept(app, method, act):
    """Calls `act(page, daemon, frame)` in place of passing on the first call of `method`."""
    seen = []

    def route(page):
        daemon = page.connect_to_server()

        def on_frame(frame):
            if not seen and json.loads(frame)["method"] == method:
                seen.append(frame)
                act(page, daemon, frame)
            else:
                daemon.send(frame)

        page.on_message(on_frame)

    app.page.route_web_socket("**/v1", route)


def hold_back(app, method):
    """Delays the first call of `method` until the returned function is called."""
    held = []
    intercept(app, method, lambda _, daemon, frame: held.append(lambda: daemon.send(frame)))

    def release():
        while not held:
            app.page.evaluate("0")  # Playwright runs a route's handler only during a call
        held.pop()()

    return release


def calls_of(app):
    """The methods that the page calls from now on. Ask for it before the page is opened."""
    methods = []

    def note(socket):
        socket.on("framesent", lambda frame: methods.append(json.loads(frame)["method"]))

    app.page.on("websocket", note)
    return methods


def call_many(moot, method, all_params):
    """As the operator, in batches, which share their commits."""
    calls = [
        {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        for id, params in enumerate(all_params)
    ]
    bearer = {"Authorization": f"Bearer {(moot.home / 'operator.token').read_text().strip()}"}
    with connect(moot.client().status().url, additional_headers=bearer, proxy=None) as socket:
        for start in range(0, len(calls), 700):
            socket.send(json.dumps(calls[start : start + 700]))
            assert all("result" in answer for answer in json.loads(socket.recv()))


def bodies(handle, topic="inbox:", **options):
    return [message.body for message in handle.read(topic, **options).messages]
