"""The built-in profiles, with a script in the place of each agent CLI."""

import os

import pytest

from moot.actors.config.profiles import AGENT_CLIS
from moot.cli.commands.catalogue import all_commands
from moot.cli.hooks.allowed_commands import MESSAGING_COMMANDS
from tests.support.waiting import eventually

FIRST_LINE = '{"type":"thread.started","thread_id":"thread-%s"}'
ANSWER = '{"type":"item.completed","item":{"type":"agent_message"}}'


def test_a_conversation_is_resumed_until_the_agent_says_that_it_has_lost_it(moot):
    moot.script(
        "codex",
        f"""case "$*" in *' resume '*) for word; do id=$last; last=$word; done;; *) id=new;; esac
        echo $id >> runs
        if [ $id != new -a -e lost ]; then echo 'Error: no rollout found' >&2; exit 1; fi
        printf '{FIRST_LINE}\\n' $(wc -l < runs); echo '{ANSWER}'""",
    )
    moot.env["PATH"] = f"{moot.folder}{os.pathsep}{moot.env['PATH']}"
    moot("session", "new", "worker", "--agent", "codex")
    operator = moot.client()

    def deliver():
        operator.send("worker", "Go.")
        eventually(lambda: operator.session("worker").unread == 0)

    deliver()
    deliver()
    (moot.folder / "lost").touch()
    deliver()
    assert (moot.folder / "runs").read_text().split() == ["new", "thread-1", "thread-2", "new"]


@pytest.mark.parametrize("name", AGENT_CLIS)
def test_no_profile_switches_off_the_agents_own_checks(name):
    profile = AGENT_CLIS[name]
    words = (*profile.command, *profile.resume, *profile.interactive, *profile.interactive_resume)
    for fragment in ("danger", "yolo", "bypass", "sandbox", "approv", "permission", "trust"):
        assert fragment not in " ".join(words)


def test_every_allowed_command_exists_and_none_takes_a_program_to_run():
    for allowed in MESSAGING_COMMANDS:
        commands = all_commands().items()
        covered = [c for name, c in commands if f"moot {name} ".startswith(f"{allowed} ")]
        assert covered, allowed
        assert not any(command.takes_command for command in covered)
