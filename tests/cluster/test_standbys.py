"""Several daemons on one database, each with a home of its own on this machine."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest
import trio
import trustme
from websockets import ConnectionClosed

from moot.actors import open_runtime
from moot.actors.base.home import Home
from moot.actors.base.no_mail_file import NoMailFile
from moot.actors.runtime.election import Candidate, leader_lock_at
from moot.actors.writer.key_file import KeyFile
from moot.gateway.protocol.websocket import ITSELF
from moot.storage.errors import MootError
from moot.storage.postgres import errors
from moot.storage.store import Store
from tests.gateway.access.wire import Daemon, call, code_of, exchange, response_on
from tests.support.helpers import refused
from tests.support.shell import Shell, is_alive
from tests.support.waiting import TIMEOUT, eventually

from .keys import give_the_key
from .postgres import PASSWORD, Postgres

_numbers = count()


def home_on(stack, folder, url, settings=""):
    shell = stack.enter_context(closing(Shell(folder / f"daemon{next(_numbers)}")))
    shell.folder.mkdir()
    shell.configure(f'[storage]\nurl = "{url}"\n{settings}')
    give_the_key(shell.home)
    return shell


@pytest.fixture
def new_home(tmp_path, database_url):
    with ExitStack() as stack:
        yield lambda settings="": home_on(stack, tmp_path, database_url, settings)


@pytest.fixture(scope="module")
def pair(postgres, tmp_path_factory):
    """A leader and a standby, for the tests that harm neither."""
    folder, url = tmp_path_factory.mktemp("pair"), postgres.url(postgres.new_database())
    with ExitStack() as stack:
        yield [Daemon(home_on(stack, folder, url)) for _ in range(2)]


def test_each_daemon_tells_of_itself_to_whoever_may_ask(pair):
    leader, standby = pair
    first, second = (daemon.shell("daemon", "status").json for daemon in pair)
    assert (first["role"], first["home"]) == ("leader", str(leader.shell.home))
    assert (second["role"], second["home"]) == ("standby", str(standby.shell.home))
    assert second["leader"] == first["url"] != second["url"]
    assert str(second["pid"]) == (standby.shell.home / "lock").read_text().strip()
    assert standby.shell.session("asker")("daemon", "status").json == second
    assert standby.post(standby.token, [call("daemon.status")])[0]["result"] == second
    notifier = leader.operator.create_token("ci", "notifier").token
    assert code_of(standby.post(notifier, call("daemon.status"), "?itself=yes")) == "forbidden"
    assert standby.ask("GET", "/healthz").status == 200


def test_a_standby_passes_on_subscriptions_waits_and_posts(pair):
    leader, standby = pair
    session = leader.shell.session("reader")
    token = session.env["MOOT_TOKEN"]
    waiting = standby.shell.with_env(MOOT_TOKEN=token).spawn("msg", "inbox", "--wait")
    with standby.websocket(token) as peer:
        assert code_of(exchange(peer, call("msg.subscribe", topic="news"))) is None
        standby.post(token, call("msg.pub", topic="news", body=(long := "é" * 400_000)))
        [message] = json.loads(peer.recv(TIMEOUT))["params"]["messages"]
    assert (message["body"], message["sender_name"]) == (long, "reader")
    leader.operator.send("reader", "wake up")
    assert waiting.finish().bodies == ["wake up"]


def test_a_caller_has_its_own_rights_at_a_standby(pair):
    leader, standby = pair
    viewer = leader.operator.create_token("wall", "viewer").token
    assert [standby.status_for(token) for token in (viewer, "wrong", None)] == [200, 401, 401]
    assert code_of(standby.post(viewer, call("msg.pub", topic="t", body="b"))) == "forbidden"
    session = standby.shell.session("worker")
    assert session("daemon", "reload", code=None).error["code"] == "forbidden"
    assert standby.shell("--as", "nobody", "rooms", code=None).error["code"] == "unknown-target"
    with standby.websocket(viewer) as peer:
        leader.operator.revoke_token("wall")
        with pytest.raises(ConnectionClosed, match="1008"):
            peer.recv(TIMEOUT)


def test_no_call_through_a_standby_stops_or_reloads_the_leader(pair):
    leader, standby = pair
    answers = standby.post(standby.token, [call("daemon.stop"), call("daemon.reload")])
    assert [code_of(answer) for answer in answers] == ["invalid", "invalid"]
    config = standby.shell.home / "config.toml"
    config.write_text(config.read_text() + "[gateway]\nport = 1\n")
    assert standby.shell("daemon", "reload").json == {"needs_restart": ["gateway.port"]}
    assert leader.shell("daemon", "reload").json == {"needs_restart": []}


def test_a_browser_at_a_standby_is_held_to_that_ones_origins(pair):
    leader, standby = pair
    own, leaders = (f"http://127.0.0.1:{daemon.address[1]}" for daemon in (standby, leader))
    assert standby.operator.call("web.link", {})["url"].startswith(f"{own}/#link=")
    token, frame = standby.browser_token(), json.dumps(call("whoami"))
    assert standby.ask("GET", "/").status == 200
    assert standby.ask("POST", "/v1", token, frame, Origin=own).status == 200
    assert standby.ask("POST", "/v1", token, frame, Origin=leaders).status == 403
    unsigned = {"Moot-Standby": "e30=.00"}
    assert leader.ask("POST", "/v1", token, frame, **unsigned).status == 400
    assert standby.ask("POST", "/v1", token, frame, **unsigned).status == 503


def test_commands_at_a_standby_go_on_with_the_operators_new_token(new_home):
    leader, standby = Daemon(new_home()), Daemon(new_home())
    leader.operator.new_session("local")
    waiting = standby.shell.spawn("--as", "local", "page", "arm")
    eventually(lambda: leader.operator.session("local").listening)
    for _ in range(3):  # the standby may happen to check just in time
        assert leader.operator.rotate_token().token == leader.token
        assert standby.operator.whoami().role == "operator"
    standby.operator.send("local", "still there")
    assert "still there" in waiting.finish().out


def test_a_replaced_token_cannot_stop_a_standby_over_a_connection_that_was_open(new_home):
    leader, standby = Daemon(new_home()), Daemon(new_home())
    with standby.websocket(standby.token, f"?{ITSELF}=yes") as peer:
        assert exchange(peer, call("daemon.status"))["result"]["role"] == "standby"
        new = leader.operator.rotate_token().token
        eventually(lambda: standby.token == new)
        with pytest.raises(ConnectionClosed) as closed:
            exchange(peer, call("daemon.stop"))
    assert closed.value.rcvd.code == 1008
    assert standby.status_for(new) == 200


def test_tokens_and_environments_outlive_the_leader_and_its_home(new_home, postgres, database):
    def kept():
        with Store.for_inspecting(postgres.url(database)) as store:
            secrets = store.secrets.read(KeyFile(Home(second.shell.home)))
        return sum("sesame" in secret for secret in secrets.values())

    first, second = Daemon(new_home()), Daemon(new_home())
    old_token = first.token
    first.shell("token", "rotate")
    eventually(lambda: second.token == first.token != old_token)
    signed_out = first.browser_token()
    first.shell("web", "--revoke")
    browser, session = first.browser_token(), first.shell.session("w").env["MOOT_TOKEN"]
    script = second.shell.script("agent", 'moot msg pub -t seen "$KEY $CHOSEN"')
    new = ["session", "new", "runner", "--env", "CHOSEN=too", "--cwd", "/", "--", script]
    first.shell.with_env(KEY="sesame")(*new)
    assert kept() == 1
    assert not {"secret", "browser.secret", "environments"} & set(os.listdir(first.shell.home))
    with second.posting(session, call("page.arm")) as connection:
        eventually(lambda: first.operator.session("w").listening)
        first.shell.kill_daemon()
        response = response_on(connection)
    assert (response.status, json.loads(response.body)["code"]) == (503, "outcome-unknown")

    eventually(lambda: second.shell("daemon", "status").json["role"] == "leader")
    statuses = [second.status_for(token) for token in (session, browser, old_token, signed_out)]
    assert statuses == [200, 200, 401, 401]
    second.operator.send("runner", "What have you got?")
    assert second.shell("msg", "sub", "-t", "seen", "--wait").bodies == ["sesame too"]
    second.shell("session", "kill", "runner")
    eventually(lambda: second.shell("session", "delete", "runner", code=None).code == 0)
    assert kept() == 0

    (no_mail_flag := NoMailFile(Home(first.shell.home), "w")).set_flag()
    assert first.shell("daemon", "start").json["role"] == "standby"
    assert not os.access(no_mail_flag.path, os.X_OK)
    pid = first.shell("daemon", "status").json["pid"]
    first.shell("daemon", "stop")
    eventually(lambda: not is_alive(pid))
    assert second.shell("daemon", "status").json["role"] == "leader"
    assert PASSWORD not in first.log + second.log


def test_a_wait_at_a_standby_outlasts_the_loss_of_the_leaders_folder(new_home):
    leader, standby = Daemon(new_home()), Daemon(new_home())
    waiting = standby.shell.session("reader").spawn("msg", "inbox", "--wait")
    eventually(lambda: standby.operator.session("reader").listening)
    shutil.rmtree(leader.shell.home)
    eventually(lambda: standby.operator.status().role == "leader")
    standby.operator.send("reader", "still there")
    assert waiting.finish().bodies == ["still there"]


def test_a_standby_checks_the_leaders_certificate(new_home):
    def issue(home):
        pem = trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(home.home / "server.pem")

    leader, standby = (new_home('[gateway]\ntls_cert = "server.pem"') for _ in range(2))
    for home in (leader, standby):
        issue(home)
        home("daemon", "start")
    assert "CERTIFICATE_VERIFY_FAILED" in standby("rooms", code=5).error["error"]
    (standby.home / "server.pem").write_bytes((leader.home / "server.pem").read_bytes())
    os.kill(standby("daemon", "status").json["pid"], signal.SIGHUP)
    eventually(lambda: standby("msg", "pub", "-t", "t", "secure", code=None).code == 0)
    assert leader("msg", "sub", "-t", "t").bodies == ["secure"]


def test_a_standby_logs_an_error_once_until_somebody_leads(tmp_path, caplog):
    candidate = Candidate(None, Home(tmp_path))
    for outages in (1, 2):
        for error in (errors.unconfirmed("db"), None, errors.read_only("db")) * 3:
            candidate.record_error(error)
        assert caplog.text.count("confirms no commit") == outages
        candidate.lead()
        candidate.step_down(None)


def end_the_leaders_connections(postgres, database):
    postgres.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s",
        (database,),
    )


def test_a_leader_that_lost_its_lock_commits_until_another_takes_over(postgres, database, tmp_path):
    def write(term, value):
        term.writer.begin(0)
        try:
            term.writer.secrets.put("written", value)
            term.writer.commit()
        finally:
            term.writer.roll_back()

    url, key = postgres.url(database), give_the_key(tmp_path)
    with (
        closing(leader_lock_at(url, key, "here")) as first,
        closing(leader_lock_at(url, key, "here")) as second,
    ):
        old = first.claim()
        assert second.claim() is None
        end_the_leaders_connections(postgres, database)
        write(old, "in time")
        assert second.claim() is None
        end_the_leaders_connections(postgres, database)
        new = second.claim()
        with refused("storage-deposed"):
            write(old, "too late")
        assert new.writer.secrets.all()["written"] == "in time"


def test_a_commit_whose_wait_for_the_replica_is_cancelled_is_not_confirmed(tmp_path):
    def cancel_the_wait():
        sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        return server.sql(sql)

    def commit():
        term.writer.begin(0)
        term.writer.commit()

    with Postgres() as server, ThreadPoolExecutor() as pool:
        with closing(
            leader_lock_at(server.url(server.new_database()), give_the_key(tmp_path), "here")
        ) as leader_lock:
            term = leader_lock.claim()
            server.configure(synchronous_standby_names="absent")
            # Until one fails, since the server takes a moment to follow its new setting.
            committing = pool.submit(eventually, commit)
            eventually(cancel_the_wait)
            with refused("outcome-unknown", "wait for the replica was cancelled"):
                committing.result(TIMEOUT)
        assert term.unconfirmed_commits == 1


async def test_an_embedded_runtime_is_one_leader_among_others(new_home, postgres, database):
    embedding, standby = new_home(), new_home()
    async with open_runtime(embedding.home) as runtime:
        await runtime.pub("t", "first")
        error = (await trio.to_thread.run_sync(lambda: standby("rooms", code=5))).error
        assert "embeds moot and serves no gateway" in error["error"]
        end_the_leaders_connections(postgres, database)
        eventually(lambda: standby("daemon", "status").json["role"] == "leader")
        for attempt in (runtime.pub("t", "second"), runtime.read("t")):
            with pytest.raises(MootError, match="Another moot has taken"):
                await attempt
    assert standby("msg", "sub", "-t", "t").bodies == ["first"]
