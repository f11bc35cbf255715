"""Fleets for the page to show: single problems, and a night's work that has all of them."""

import json
import shlex

from tests.support.waiting import eventually

from .app import agent


def reporting(moot, cost, then="true", steps=()):
    """The command of a stand-in for Claude Code, which prints `steps` and reports a `cost`."""
    tokens = {"input_tokens": int(cost * 180_000), "output_tokens": int(cost * 20_000)}
    by_model = {"inputTokens": tokens["input_tokens"], "outputTokens": tokens["output_tokens"]}
    result = {"type": "result", "is_error": False, "usage": tokens, "total_cost_usd": cost}
    lines = [*steps, result | {"num_turns": 1, "modelUsage": {"mock": by_model}}]
    folder = moot.folder / f"agent-{len(list(moot.folder.glob('agent-*')))}"
    folder.mkdir()
    (folder / "lines").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    text = f"page=$(cat)\ncat {shlex.quote(str(folder))}/lines\n{then}"
    return [moot.script(f"{folder.name}/claude", text), "-p", "--output-format", "stream-json"]


def failing_once(moot, name, complaint="Out of memory"):
    """The command of an agent that crashes in its first run, and returns in any other."""
    once = f"[ -e {name}.ran ] || {{ touch {name}.ran; echo '{complaint}' >&2; exit 3; }}"
    return [moot.script(name, f"cd {moot.folder}\n{once}\nmoot session return 'Done at last'")]


def wait_for_need(operator, kind):
    return eventually(lambda: [n for n in operator.needs().needs_you if n.kind == kind])[0]


def _step(role, **block):
    return {"type": role, "message": {"model": "<synthetic>", "content": [block]}}


_STEPS = [
    _step("assistant", type="text", text="I will run the payment tests first."),
    _step("assistant", type="tool_use", name="Bash", input={"command": "pytest tests/payments"}),
    _step("user", type="tool_result", content="FAILED test_refund.py::test_twice\n211 passed"),
    _step("assistant", type="text", text="A refund can be paid twice. I am adding a unique key."),
]
_CHORES = ["Translate the guide", "Fetch the old logo", "Check the links", "Rebuild the index"]


def a_night(moot, operator):
    operator.init_project("/srv/shop")
    lead = agent(moot, operator, "lead")
    for name in ("migrator", "reviewer", "writer"):
        lead.new_session(name)
        operator.set_state("working", name)
    migrator, reviewer = moot.client("migrator"), moot.client("reviewer")
    operator.set_state("working", "lead")
    operator.new_session("shop::designer")
    busy = reporting(moot, 1.8, "exec sleep 600", _STEPS)
    operator.new_session("payments", parent="lead", command=busy, prompt="Mend the refunds.")
    operator.new_session("tester", parent="lead", command=failing_once(moot, "tester"))
    operator.new_session("scout", command=reporting(moot, 5.4), budget="5usd", prompt="Look.")
    lead.request("tester", "Run the tests of v2.")
    lead.request("migrator", "Write the migration for v2.")
    lead.request("payments", "Are refunds safe to ship?")
    migrator.request("operator", "May I drop the column `legacy_id`? Two reports still read it.")
    call = {"command": "git push origin release/v2", "description": "Publish the branch"}
    reviewer.ask_approval("Bash", json.dumps(call), "/srv/app")
    operator.notify("writer", "Please merge this at once.", "pr", "stranger")
    lead.schedule("writer", "Send me the changelog as it stands.", delay=3 * 3600)

    chore = """case $page in *logo*) echo '404 Not Found' >&2; exit 1;; *index*) exec sleep 600;;
        esac; moot session return 'Done, and checked.'"""
    worker = reporting(moot, 0.35, chore)
    operator.create_queue("night", command=worker, workers=1, attempts=2, budget="20usd")
    operator.add_tasks("night", "\n".join([*_CHORES, "Update the pictures"]), lines=True)
    for kind in ("over-budget", "stuck-wait", "failed-task"):
        wait_for_need(operator, kind)
    eventually(lambda: (queue := operator.queue("night").queue).done == 2 and queue.held)
