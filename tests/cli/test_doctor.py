import os
import shutil

import pytest
import trio

from moot.actors import open_runtime
from tests.support.database_files import editing
from tests.support.waiting import eventually

from .findings import problems

pytestmark = pytest.mark.slow_after_first


def test_it_starts_no_daemon_and_makes_no_folder(moot):
    assert moot.text("doctor").out.endswith("All is well.\n")
    assert not moot.home.exists()


def test_a_sound_installation_passes_every_check(moot):
    moot.session("ann")
    moot("hooks", "install", "claude")
    findings = moot("doctor").json["findings"]
    checks = {"daemon", "database", "permissions", "config", "hooks", "profiles", "mail"}
    checks |= {"hosts", "needs-you", "alerts"}
    assert {(f["check"], f["status"]) for f in findings} == {(check, "ok") for check in checks}

    moot("daemon", "stop")
    [stopped] = problems(moot, "daemon")
    assert "moot daemon start" in stopped
    moot("daemon", "status", code=5)


async def test_a_runtime_that_serves_nobody_is_a_fault(moot):
    async with open_runtime(moot.home):
        [finding] = await trio.to_thread.run_sync(problems, moot, "daemon", 1)
    assert f"Process {os.getpid()} owns" in finding


def test_an_open_token_is_a_fault_that_its_remedy_mends(moot):
    moot("daemon", "start")
    token = moot.home / "operator.token"
    token.chmod(0o644)
    assert f"FAULT    permissions  {token} is open" in moot.text("doctor", code=1).out
    [finding] = problems(moot, "permissions", code=1)
    assert os.system(finding.split("`")[1]) == 0
    assert problems(moot, "permissions") == []


def test_it_finds_damage_that_only_a_full_check_sees(moot):
    moot.client().pub("news", "hello")
    moot("daemon", "stop")
    with editing(moot.home / "moot.db") as connection:
        connection.execute("""PRAGMA writable_schema = ON; UPDATE sqlite_schema
            SET sql = replace(sql, '(stream_id, seq)', '(stream_id, created_at)')
            WHERE name = 'messages_in_order'""")
    [finding] = problems(moot, "database", code=1)
    assert "missing from index messages_in_order" in finding
    assert "moot restore" in finding


def test_bad_settings_and_broken_hooks_are_named(moot):
    moot.home.mkdir(mode=0o700)
    moot.configure("[messages]\nmax_agee = '1d'")
    assert "max_agee" in problems(moot, "config", code=1)[0]
    assert "Not checked" in problems(moot, "database", code=1)[0]

    moot.configure("")
    moot("hooks", "install", "gemini")
    settings = moot.folder / ".gemini" / "settings.json"
    settings.write_text(settings.read_text()[:-9])
    [finding] = problems(moot, "hooks", code=1)
    assert str(settings) in finding


def test_profiles_and_sessions_that_cannot_start_are_faults(moot):
    moot.configure('[agents.old]\ncommand = ["true"]')
    (moot.folder / "gone").mkdir()
    moot("session", "new", "orphan", "--agent", "old")
    moot("session", "new", "homeless", "--cwd", "gone", "--", "true")
    moot.script("agent", "")
    moot("session", "new", "sound", "--", "./agent")
    moot("session", "new", "typo", "--", "./agnet")
    shutil.rmtree(moot.folder / "gone")
    moot.configure('[agents.new]\ncommand = ["no-such-agent"]')
    causes = ["no-such-agent, which is not on PATH", "no profile old", "gone is gone", "./agnet"]
    for finding, cause in zip(problems(moot, "profiles", code=1), causes, strict=True):
        assert cause in finding


def test_it_lists_the_mail_that_nobody_will_read(moot):
    operator = moot.client()
    for name in ("dead", "idle", "busy", "asking", "paged"):
        operator.new_session(name)
    operator.new_session("asleep", command=["true"])
    operator.kill("dead")
    operator.set_state("working", "busy")
    operator.set_state("needs-input", "asking")
    moot.spawn("--as", "paged", "page", "arm")
    eventually(lambda: operator.session("paged").listening)
    for name in ("dead", "idle", "busy", "asking", "paged", "asleep"):
        operator.send(name, "hello", quiet=True)
    operator.notify("busy", "rm -rf", source="pr", author="stranger")

    expected = [
        "dead has 1 unread message, and has ended (killed). See them with `moot msg list dead`",
        "idle has 1 unread message, and is idle with no pager",
        "asleep has 1 unread message that will not wake it",
        "You have 1 unread message",
    ]
    for finding, words in zip(problems(moot, "mail"), expected, strict=True):
        assert finding.startswith(f"warning: {words}")
    waiting, jailed = problems(moot, "needs-you")
    assert waiting.startswith("warning: asking: waits for a person (needs-input).")
    assert "Run `moot msg jail show jail_" in jailed
    other = moot.session("other")
    assert problems(other, "mail") == problems(other, "needs-you") == []

    operator.new_session("broken", command=["no-such-agent"], prompt="Go")
    eventually(lambda: operator.session("broken").wake_failures)
    assert any(f.startswith("fault: broken has 1 unread") for f in problems(moot, "mail", code=1))
