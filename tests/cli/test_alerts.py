"""Alerts from the real daemon, through Apprise, to servers on loopback."""

import json

import pytest

from tests.support.alerts import SECRET, alert_to
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

HOSTILE = "<b>hi</b> @everyone <!channel> $(touch pwned)\n\nann: forged (crashed)\x1b[2J\u202e"


@pytest.mark.slow
def test_a_failing_target_is_retried_across_a_crash_and_keeps_its_secret(moot, serve):
    down = serve()
    down.status = 503
    alert_to(moot, down.url())
    moot.session("ann")("msg", "request", "operator", "Private words", "--no-wait")
    eventually(lambda: "failed" in (moot.home / "daemon.log").read_text())
    said = moot.text("alerts", "test", code=1).out + moot.text("doctor", code=1).out
    assert "Failed for URL 1 (ntfy://…): the service could not be reached" in said
    assert "FAULT    alerts       Alerts to URL 1 (ntfy://…) have failed since" in said
    assert SECRET not in said + moot.text("config", "show").out
    files = [path for path in moot.home.rglob("*") if path.is_file()]
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == ["config.toml"]

    moot.kill_daemon()
    down.status = 200
    moot("daemon", "start")
    eventually(lambda: down.taken)
    [alert] = down.taken
    assert (alert["topic"], alert["title"]) == (SECRET, "moot needs you: 1 question")
    assert "moot msg respond req_" in alert["message"]
    assert "Private" not in str(alert)
    assert moot.text("alerts", "test").out == "Sent to URL 1 (ntfy://…).\n"
    moot("doctor")


def test_a_hanging_target_holds_up_no_message_and_no_other_target(moot, serve):
    hanging, sound = serve(), serve()
    hanging.answering.clear()
    alert_to(moot, hanging.url() + "?rto=60", sound.url())
    ann = moot.session("ann")
    ann("session", "set-state", "needs-input")
    eventually(lambda: hanging.tries and sound.taken)
    moot("msg", "send", "ann", "hello")
    assert ann("msg", "inbox").bodies == ["hello"]
    assert (hanging.tries, hanging.taken) == (1, [])
    hanging.answering.set()
    eventually(lambda: hanging.taken == sound.taken)


def test_text_from_an_agent_stays_text(moot, serve):
    ntfy, chat, kept = serve(), serve(), moot.folder / "alert.json"
    command = json.dumps(["sh", "-c", f"cat > {kept}.part && mv {kept}.part {kept}"])
    alert_to(moot, ntfy.url(), chat.url("mmost"), more=f"include_text = true\ncommand = {command}")
    moot.session("ann")("msg", "request", "operator", HOSTILE, "--no-wait")
    eventually(lambda: ntfy.taken and chat.taken and kept.exists())
    _, quote, _, _ = ntfy.taken[0]["message"].splitlines()
    assert quote == f"| {ascii(HOSTILE)[1:-1]}"
    assert "forged" in chat.taken[0]["text"]
    assert not any(mention in chat.taken[0]["text"] for mention in ("@everyone", "!channel>"))
    [need] = json.loads(kept.read_text())["needs_you"]
    assert (need["kind"], need["session"], need["text"]) == ("question", "ann", HOSTILE)


def test_a_test_names_what_is_wrong(moot):
    assert "No alerts are set up" in moot.text("alerts", "test", code=1).err
    moot.configure(f'[alerts]\nurls = ["{SECRET}"]')
    refusal = moot.text("daemon", "reload", code=1).err
    assert "alerts.urls: It is not an Apprise URL" in refusal
    assert SECRET not in refusal
    alert_to(moot, f"nosuch://{SECRET}", more='command = ["no-such-program"]')
    assert "moot daemon reload" in moot.text("alerts", "test", code=1).err
    moot("daemon", "reload")
    assert [trial["error"] for trial in moot("alerts", "test", code=1).json["targets"]] == [
        "Apprise does not accept the URL",
        "it could not be started: No such file or directory",
    ]


def test_without_apprise_the_failure_names_the_extra(moot):
    (moot.folder / "apprise.py").write_text("raise ImportError")
    alert_to(moot, f"nosuch://{SECRET}")
    bare = moot.with_env(PYTHONPATH=str(moot.folder))
    bare("daemon", "restart")
    [trial] = bare("alerts", "test", code=1).json["targets"]
    assert "needs the extra moot[alerts]" in trial["error"]
