from contextlib import closing

import pytest

from moot.actors.base.home import Home
from moot.cli.commands.catalogue import all_commands
from moot.cli.commands.completion import candidates
from moot.cli.parser.help import format_help
from moot.gateway.client.endpoint import Endpoint
from tests.cli.browser.pane import Pane
from tests.support.needs import need

pytestmark = pytest.mark.slow_after_first

SHELLS = {
    "bash": ("--norc", 'eval "$(moot completion bash)"'),
    "zsh": ("-f", 'autoload compinit; compinit -u -D; eval "$(moot completion zsh)"'),
    "fish": ("--no-config", "set fish_autosuggestion_enabled 0; moot completion fish | source"),
}
HOSTILE = "odd $(touch ran): 'name'"


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_in_a_real_shell(moot, shell):
    operator = moot.client()
    operator.new_session("reviewer")
    operator.new_session(HOSTILE)
    operator.create_room("planning", "a: topic")
    operator.pub("ship/log", "hello")
    (moot.folder / "notes.txt").touch()
    flag, set_up = SHELLS[shell]
    with closing(Pane(moot, f"{need(shell)} {flag}", (200, 50))) as pane:
        pane.press(f"{set_up}; printf 'is-%s\\n' ready", "Enter")
        pane.shows("is-ready")
        for typed, completed in [
            ("moot sess\tset-\trev\tneeds\t", "moot session set-state reviewer needs-input"),
            ("moot --json room join pl\t--not\tmen\t", "room join planning --notify mentions"),
            ("moot msg pub -t sh\t--file no\t", "moot msg pub -t ship/log --file notes.txt"),
            ("moot msg sub --topic=sh\t", "moot msg sub --topic=ship/log"),
        ]:
            pane.press("C-u", typed)
            pane.shows(completed)
        pane.press("C-u", "moot session show od\t", "Enter")
        pane.shows(f'"name":"{HOSTILE}"')
    assert not (moot.folder / "ran").exists()


def test_every_command_and_flag_is_offered_and_no_daemon_starts(moot):
    endpoint = Endpoint(Home(moot.home))
    for name, command in all_commands().items():
        *group, last = name.split()
        assert last in candidates(group, "", endpoint)
        offered = candidates(name.split(), "--", endpoint)
        assert all(flag in format_help(command) for flag in offered)
        assert "--json" in offered
    assert candidates(["msg", "send"], "", endpoint) == {"operator": ""}
    assert not moot.home.exists()
