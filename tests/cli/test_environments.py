"""What the process of a run finds in its environment, and where its secrets are kept."""

import stat

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

DUMP = 'env > "$HOME/draft.$$" && mv "$HOME/draft.$$" "$HOME/$MOOT_SESSION_NAME.env"'


def seen_by(moot, name):
    path = moot.folder / f"{name}.env"
    eventually(path.exists)
    lines = path.read_text().splitlines()
    path.unlink()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def start(shell, name, *flags):
    shell("session", "new", name, "--prompt", "go", *flags, "--", "sh", "-c", DUMP)


def holding(moot, secret):
    files = (path for path in moot.home.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_a_run_has_its_creators_variables_and_none_of_the_first_callers(moot):
    moot.with_env(FIRST="first", KEY="first")("session", "list")
    (moot.folder / "sub").mkdir()
    unwanted = {"TMUX": "x", "TERM": "x", "KITTY_WINDOW_ID": "1", "CLAUDECODE": "1"}
    creator = moot.with_env(KEY="mine", PWD="/elsewhere", ODD="caf\udce9", **unwanted)
    creator("session", "new", "w", "--cwd", "sub", "--prompt", "go", "--", "env")
    log = eventually(lambda: moot.client().logs("w").text).splitlines()
    assert {"KEY=mine", f"PWD={moot.folder / 'sub'}"} <= set(log)
    assert not {"FIRST", *unwanted} & {line.partition("=")[0] for line in log}

    moot.client().new_session("bare", command=["sh", "-c", DUMP], prompt="go")
    assert not {"FIRST", "KEY"} & seen_by(moot, "bare").keys()

    creator("run", "--detach", "--name", "shown", "--", "sh", "-c", DUMP)
    seen = seen_by(moot, "shown")
    assert seen["KEY"] == "mine"
    assert seen["TERM"].startswith(("tmux", "screen"))
    assert not {"FIRST", "TMUX", "KITTY_WINDOW_ID"} & seen.keys()


def test_a_daemon_started_on_purpose_gives_the_base(moot):
    moot.with_env(BASE="daemon", KEY="daemon")("daemon", "start")
    start(moot.with_env(KEY="mine"), "w", "--env", "PYTHONHOME=/nowhere")
    seen = seen_by(moot, "w")
    assert (seen["BASE"], seen["KEY"], seen["PYTHONHOME"]) == ("daemon", "mine", "/nowhere")


def test_a_child_has_its_parents_variables_and_not_those_that_it_exports(moot):
    moot.configure(f"[agents.dump]\ncommand = ['sh', '-c', '{DUMP}']\n")
    lead = moot.with_env(KEY="lead").session("lead", "--env", "CHOSEN=yes")
    lead.with_env(KEY="other", BASH_ENV="/x")("request", "go", "--agent", "dump", "--no-wait")
    seen = seen_by(moot, "dump")
    assert (seen["KEY"], seen["CHOSEN"], seen.get("BASH_ENV")) == ("lead", "yes", None)


@pytest.mark.parametrize("secret", ["inherited-secret", "chosen-secret"])
def test_a_secret_is_only_in_a_private_file_that_goes_with_its_session(moot, secret):
    moot("daemon", "start")
    start(moot.with_env(KEY="inherited-secret"), "w", "--env", "OTHER=chosen-secret")
    assert secret in seen_by(moot, "w").values()
    moot("session", "kill", "w")
    moot("backup", str(moot.home / "backup.db"))
    eventually(lambda: not any(moot.home.glob("run*/*")))
    [file] = holding(moot, secret)
    assert (file.parent.name, stat.S_IMODE(file.stat().st_mode)) == ("environments", 0o600)
    assert secret not in moot("export").out
    moot("session", "delete", "w")
    assert holding(moot, secret) == []
