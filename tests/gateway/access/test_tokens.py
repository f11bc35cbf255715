"""A token that has ended gets nothing, and the log says who did what."""

import gzip
import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from tests import compatibility
from tests.support import first_release
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT, eventually

from .wire import Daemon, call, code_of, exchange, response_on


@contextmanager
def ending(daemon, token):
    """The block has to end the token, and with it a subscription and two waits."""
    topic = f"late/{len(daemon.log)}"
    wait = call("msg.wait", topics=[topic])
    with ExitStack() as stack:
        posted = stack.enter_context(daemon.posting(token, wait))
        peer = stack.enter_context(daemon.websocket(token))
        peer.send(json.dumps(wait))
        assert "result" in exchange(peer, call("msg.subscribe", topic=topic))
        assert daemon.status_for(token) == 200
        yield
        answer = json.loads(response_on(posted).body)
        assert code_of(answer) == "unauthorized"
        daemon.operator.pub(topic, "too late")
        with pytest.raises(ConnectionClosed) as closed:
            peer.recv(TIMEOUT)
        assert closed.value.rcvd.code == 1008
    assert daemon.status_for(token) == 401


def test_a_named_token_from_its_making_to_its_revoking(daemon):
    moot = daemon.shell
    token = moot.text("token", "create", "wall", "--role", "viewer", "--expires", "90d").out.strip()
    [listed] = [one for one in daemon.operator.tokens().tokens if one.name == "wall"]
    assert (listed.name, listed.role, bool(listed.expires_at)) == ("wall", "viewer", True)
    with ending(daemon, token):
        moot("token", "revoke", "wall")
    daemon.operator.create_token("wall", "viewer")
    assert daemon.status_for(token) == 401
    assert "revoked the token wall." in daemon.log


def test_only_a_digest_is_stored_though_a_repeated_call_gives_the_same_token(daemon):
    first, again = (daemon.operator.create_token("ci", "notifier", key="once") for _ in range(2))
    assert first.token == again.token
    assert daemon.status_for(first.token) == 200
    files = [path for path in daemon.shell.home.rglob("*") if path.is_file()]
    assert not [path for path in files if first.token[5:].encode() in path.read_bytes()]
    with refused("name-taken"):
        daemon.operator.create_token("ci", "viewer")
    with refused("invalid", "named token"):
        daemon.operator.rotate_token("ci")
    with refused("invalid", "variable unset"):  # which must not rotate the operator's
        daemon.operator.rotate_token("")
    with refused("unknown-project"):
        daemon.operator.create_token("lost", "viewer", "nowhere")
    with refused("invalid"):
        daemon.operator.create_token("dead", "viewer", expires=0)


def test_rotating_a_sessions_token_ends_the_old_one_and_no_other(daemon):
    old, other = (daemon.operator.new_session(name).token for name in ("leaky", "sound"))
    with ending(daemon, old):
        new = daemon.shell("token", "rotate", "leaky").json["token"]
    assert daemon.post(new, call("whoami"))["result"]["sender_name"] == "leaky"
    assert daemon.operator.register(name="leaky").token == new
    assert daemon.status_for(other) == 200


@pytest.mark.parametrize("way", ["websocket", "post"])
def test_rotating_the_operators_token_ends_it_and_its_browsers(daemon, way):
    session = daemon.operator.new_session(f"spared-{way}").token
    with ending(daemon, daemon.token), ending(daemon, daemon.browser_token(read_only=True)):
        if way == "post":
            new = daemon.post(daemon.token, call("token.rotate"))["result"]["token"]
        else:
            new = daemon.operator.rotate_token().token
    assert new == daemon.token
    assert daemon.status_for(new) == daemon.status_for(session) == 200


def test_a_waiting_command_outlasts_a_rotation_only_if_it_can_read_the_new_token(daemon):
    operator, moot = daemon.operator, daemon.shell
    holder = moot.with_env(MOOT_TOKEN=operator.new_session("holder").token)
    operator.new_session("local")
    shut_out, carries_on = holder.spawn("page", "arm"), moot.spawn("--as", "local", "page", "arm")
    eventually(lambda: all(operator.session(name).listening for name in ("holder", "local")))
    operator.rotate_token("holder")
    assert shut_out.finish(1).error["code"] == "unauthorized"
    operator.rotate_token()
    operator.send("local", "still there")
    assert "still there" in carries_on.finish().out


def test_the_log_says_who_killed_deleted_and_approved_what(daemon):
    operator = daemon.operator
    boss = operator.new_session("boss")
    asked = daemon.post(boss.token, call("approval.ask", tool="Bash", input="{}"))["result"]
    daemon.post(daemon.browser_token(), call("approval.approve", request_id=asked["request_id"]))
    daemon.post(boss.token, call("session.new", name="aide"))
    assert code_of(daemon.post(boss.token, call("session.delete", session="aide")))
    with daemon.posting(boss.token, call("session.kill", session="aide")):
        pass  # to hang up at once is no way around the log
    eventually(lambda: f"The session boss ({boss.id}) killed aide." in daemon.log)
    for _ in range(2):
        operator.delete_session("aide", key="twice")
    operator.delete_room(operator.create_room("hall").name)
    operator.delete_queue(operator.create_queue("night").name)
    assert f"The operator (a browser) approved {asked['request_id']} of boss." in daemon.log
    for thing in ("session aide", "room hall", "queue night"):
        assert daemon.log.count(f"deleted the {thing}.") == 1


def test_the_tokens_of_the_first_release_keep_working_except_a_browsers(moot):
    moot.home.mkdir()
    stored = Path(compatibility.__file__).with_name("format-1.db.gz")
    (moot.home / "moot.db").write_bytes(gzip.decompress(stored.read_bytes()))
    for name, secret in first_release.SECRETS.items():
        (moot.home / name).write_text(secret + "\n")
    daemon = Daemon(moot)
    tokens = (first_release.SECRETS["operator.token"], first_release.LEAD_TOKEN)
    callers = [daemon.post(token, call("whoami"))["result"] for token in tokens]
    assert [caller["role"] for caller in callers] == ["operator", "session"]
    assert daemon.status_for(first_release.BROWSER_TOKEN) == 401  # it names no role
