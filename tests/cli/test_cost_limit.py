"""The cost limit that an agent's process is given, with a real host."""

import pytest

from tests.support.hosts import Machine, free_port

pytestmark = pytest.mark.slow


def test_a_host_gives_claude_what_is_left_unless_its_own_limit_is_lower(moot):
    moot.configure(f"[gateway]\nport = {free_port()}\n")
    operator = moot.client()
    claude = moot.script("claude", 'cat >/dev/null; moot session return "flags: $*"')
    own = {"plain": [], "lower": ["--max-budget-usd", "1"], "higher": ["--max-budget-usd=9"]}
    given = {
        "plain": "--max-budget-usd 2.5",
        "lower": "--max-budget-usd 1",
        "higher": "--max-budget-usd=2.5",
    }
    profiles = (
        f"[agents.{name}]\ncommand = {[str(claude), *flags, '-p', '--json']}\n"
        for name, flags in own.items()
    )
    Machine(moot, "gpu", config="".join(profiles)).start_host()
    for name, flags in given.items():
        result = moot("request", "Go.", "--agent", name, "--host", "gpu", "--budget", "2.5usd")
        assert result.json["answer"] == f"flags: {flags} -p --json"
    assert operator.session("plain").budget.limit == "2.5usd"
