"""A queue's settings: its list of agents, and what `queue.set` and `queue.resume` change."""

import subprocess
from functools import partial

import pytest
import trio

from moot.actors import Exit
from moot.actors.api.methods.queue_settings import as_pairs
from moot.actors.queues.environment import renewed_variables
from moot.actors.runtime.opening import services_of
from moot.cli.output.queues import task_excerpts
from moot.storage.queues import Agent
from tests.support.helpers import configure, external, refused, settle

from .test_approvals import ask
from .test_environments import kept
from .test_rights import holding
from .workers import Workers


@pytest.fixture
def agents():
    return Workers()


async def agents_of(runtime):
    def read(store):
        template = store.queues.template("q")
        return [Agent(template.agent, template.model), *store.queues.get("q").fallbacks]

    return await services_of(runtime).storage.read(read)


@pytest.mark.parametrize(
    ("agent", "model", "expected"),
    [
        ("claude, codex", "", [("claude", ""), ("codex", "")]),
        ("claude,codex", "opus", [("claude", "opus"), ("codex", "")]),
        ("claude,codex", ",gpt-5", [("claude", ""), ("codex", "gpt-5")]),
        ("claude,claude", "opus,sonnet", [("claude", "opus"), ("claude", "sonnet")]),
    ],
)
async def test_each_agent_of_a_list_gets_its_own_model(runtime, agent, model, expected):
    await runtime.create_queue("q", agent=agent, model=model)
    assert await agents_of(runtime) == [Agent(*pair) for pair in expected]


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("unknown-agent", {"agent": "claude,codx"}),
        ("invalid", {"agent": "claude,"}),
        ("invalid", {"agent": "claude", "model": "a,b"}),
        ("invalid", {"agent": "claude,claude"}),
        ("invalid", {"agent": "claude,codex", "model": "a,b,c"}),
        ("invalid", {"agent": "claude,codex", "model": "a,--yolo"}),
        ("invalid", {"agent": "claude,gemini", "approvals": "ask"}),
    ],
)
async def test_every_agent_of_a_list_is_checked(runtime, code, settings):
    with refused(code):
        await runtime.create_queue("q", **settings)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"agent": "codex,claude"}, [("codex", "gpt-5"), ("claude", "opus")]),
        ({"agent": "gemini"}, [("gemini", "")]),
        ({"model": "sonnet"}, [("claude", "sonnet"), ("codex", "gpt-5")]),
        ({"clear": ["model"]}, [("claude", ""), ("codex", "")]),
        ({"command": ["work"]}, [("", "")]),
    ],
)
async def test_a_model_stays_with_its_agent(runtime, change, expected):
    await runtime.create_queue("q", agent="claude,codex", model="opus,gpt-5")
    await runtime.set_queue("q", **change)
    assert await agents_of(runtime) == [Agent(*pair) for pair in expected]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"model": "a,b"}, "needs a list of agents"),
        ({"workers": 2, "clear": ["workers"]}, "--workers: Give it or clear it"),
        ({"budget": "5usd", "clear": ["budget"]}, "--budget: Give it or clear it"),
    ],
)
async def test_set_refuses_what_contradicts_itself(runtime, change, why):
    await runtime.create_queue("q", agent="claude")
    with refused("invalid", why):
        await runtime.set_queue("q", **change)
    await runtime.set_queue("q", env=["A=1"], budget="none", clear=["env", "budget"])


async def next_launch(runtime, agents):
    await runtime.add_tasks("q", "job")
    assert (await runtime.wait_queue("q")).status == "settled"
    return agents.launches[-1]


async def test_set_changes_what_it_is_given_and_nothing_else(runtime, agents):
    own = {"cwd": "/a", "path": "/bin", "environment": {"KEY": "k"}, "env": ["A=1", "B=1"]}
    limits = {"workers": 2, "attempts": 5, "run_timeout": 60, "budget": "5usd"}
    await runtime.create_queue("q", agent="claude", allow=["ls"], title="T", **own, **limits)
    other_shell = {"folder": "/b", "path": "/b", "environment": {"KEY": "other"}}
    queue = await runtime.set_queue("q", attempts=3, env=["B=2"], model="opus", **other_shell)
    assert (queue.workers, queue.attempts, queue.run_timeout) == (2, 3, 60)
    assert queue.budget.limit == "5usd"
    launch = await next_launch(runtime, agents)
    worker = launch.session
    assert (launch.environment, launch.path, launch.env) == ({"KEY": "k"}, "/bin", ("A=1", "B=2"))
    assert (worker.cwd, worker.title, launch.model, launch.allow) == ("/a", "T", "opus", ("ls",))
    assert await kept(runtime) == ['{"A":"1","B":"2"}', '{"KEY":"k"}']
    queue = await runtime.set_queue("q", clear=["workers", "run_timeout", "budget", "env", "allow"])
    assert (queue.workers, queue.run_timeout, queue.budget) == (4, 0, None)
    launch = await next_launch(runtime, agents)
    assert (launch.env, launch.allow, launch.model) == ((), (), "opus")


async def test_a_queue_can_get_workers_and_lose_them(runtime, agents):
    await runtime.create_queue("q", attempts=2)
    with refused("invalid", "Say what its workers run"):
        await runtime.set_queue("q", workers=2)
    await runtime.set_queue("q", command=["work"], folder="/a", environment={"KEY": "k"})
    launch = await next_launch(runtime, agents)
    assert (launch.session.cwd, launch.environment) == ("/a", {"KEY": "k"})
    await runtime.add_tasks("q", "job")
    await settle()
    with refused("invalid", "under way"):
        await runtime.set_queue("q", clear=["command"])
    await trio.sleep(60)
    queue = await runtime.set_queue("q", clear=["command"])
    assert (queue.workers, queue.attempts) == (0, 2)


async def test_one_machines_folder_and_environment_go_to_no_other(runtime):
    async def template():
        return await services_of(runtime).storage.read(lambda store: store.queues.template("q"))

    await runtime.create_queue("q", command=["work"], cwd="/a", environment={"A": "1"}, env=["B=1"])
    await runtime.set_queue("q", hosts=["gpu"])
    await runtime.resume_queue("q", environment={"A": "2"})
    away = await template()
    assert (away.host, away.cwd, await kept(runtime)) == ("gpu", "", ['{"B":"1"}'])
    await runtime.set_queue("q", clear=["hosts"], folder="/b", environment={"A": "3"})
    back = await template()
    assert (back.host, back.cwd, await kept(runtime)) == ("", "/b", ['{"A":"3"}', '{"B":"1"}'])


async def test_more_workers_start_at_once(runtime, agents):
    await runtime.create_queue("q", command=["work"], workers=1)
    await runtime.add_tasks("q", "a\nb\nc", lines=True)
    await settle()
    await runtime.set_queue("q", workers=3)
    await settle()
    assert agents.running == 3


async def test_create_says_truly_whether_the_queue_has_those_settings(runtime):
    create = partial(runtime.create_queue, "q", agent="claude", env=["A=1"], budget="5usd")
    await create(workers=2)
    await runtime.set_queue("q", workers=8)
    with refused("name-taken", r"other settings \(--workers\).*moot queue set q"):
        await create(workers=2)
    assert (await create(workers=8)).existed
    await runtime.set_queue("q", env=["A=2"], budget="6usd")
    with refused("name-taken", "--budget, --env"):
        await create(workers=8)


async def test_set_needs_the_rights_of_create(runtime, agents):
    session = await runtime.new_session("owner")
    owner = await holding(runtime, session.token)
    stranger = await external(runtime, "stranger")
    await owner.create_queue("q", agent="claude")
    with refused("forbidden"):
        await stranger.set_queue("q", workers=1)
    for change in ({"command": ["sh"]}, {"env": ["A=1"]}, {"allow": ["rm"]}, {"approvals": "off"}):
        with refused("forbidden"):
            await owner.set_queue("q", **change)
    with refused("invalid", "cannot count codex"):
        await owner.set_queue("q", agent="claude,codex", budget="5usd")
    await owner.set_queue("q", model="opus")
    await runtime.set_queue("q", env=["LIMIT=1"])
    with refused("forbidden"):
        await owner.set_queue("q", clear=["env"])
    assert (await owner.set_queue("q", workers=1)).workers == 1
    assert (await next_launch(runtime, agents)).session.parent_id == session.id


async def paused_by_a_bad_key(runtime, agents):
    async def work(handle, task, number):
        if "KEY=good" not in agents.launches[-1].env + as_pairs(agents.launches[-1].environment):
            await trio.sleep(1)
            return Exit(1, failure="account", last_words="Bad key")
        await handle.respond(task.id, "Done")
        return Exit()

    agents.work = work
    await runtime.create_queue("q", agent="claude", environment={"KEY": "bad"}, env=["OWN=1"])
    await runtime.add_tasks("q", "job")
    await trio.sleep(60)
    assert (await runtime.queue("q")).queue.paused


async def test_new_variables_end_a_pause_for_failures_but_not_a_persons(runtime, agents):
    await paused_by_a_bad_key(runtime, agents)
    assert (await runtime.set_queue("q", workers=2)).paused
    await runtime.set_queue("q", env=["KEY=good"])
    assert (await runtime.wait_queue("q")).queue.done == 1
    await runtime.pause_queue("q")
    assert (await runtime.set_queue("q", agent="codex")).paused


async def test_a_worker_of_a_replaced_agent_cannot_pause_the_queue(runtime, agents):
    async def work(handle, task, number):
        await trio.sleep(10)
        if number == 1:
            return Exit(1, failure="account", last_words="Bad key")
        await handle.respond(task.id, "Done")
        return Exit()

    agents.work = work
    await runtime.create_queue("q", agent="claude")
    await runtime.add_tasks("q", "job")
    await settle()
    await runtime.set_queue("q", agent="codex")
    assert (await runtime.wait_queue("q")).queue.done == 1


async def test_resume_takes_the_operators_environment(runtime, agents):
    await paused_by_a_bad_key(runtime, agents)
    await runtime.resume_queue("q", environment={"KEY": "good", "PATH": "/new"})
    assert (await runtime.wait_queue("q")).queue.done == 1
    assert (agents.launches[-1].path, agents.launches[-1].env) == ("/new", ("OWN=1",))
    await runtime.resume_queue("q")  # as the web app does
    assert (await next_launch(runtime, agents)).environment["KEY"] == "good"


async def test_a_session_cannot_replace_a_queues_environment(runtime, agents):
    await configure(runtime, "[sessions]\nallow_commands = true")
    owner = await external(runtime, "owner")
    await owner.create_queue("q", agent="claude", environment={"KEY": "first"})
    await runtime.resume_queue("q", environment={"KEY": "operator"})
    await owner.resume_queue("q", environment={"KEY": "own"})
    assert (await next_launch(runtime, agents)).environment == {"KEY": "operator"}
    assert await kept(runtime) == ['{"KEY":"operator"}']


def test_a_shell_for_other_code_renews_only_what_does_not_locate_code(tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    for clone in (own, other):
        subprocess.run(["git", "init", "-q", clone], check=True)
        (clone / ".venv").mkdir()
        (clone / ".venv/pyvenv.cfg").touch()

    def shell(clone, **more):
        paths = {"PYTHONPATH": f"{clone}/src", "APP": f"--root={clone}", "HOME": f"{clone}-home"}
        return paths | {"PATH": f"{clone}/.venv/bin:{more.pop('tools')}:/usr/bin"} | more

    old = shell(own, tools="/broken", KEY="old", STALE="1")
    new = shell(other, tools="/mended", KEY="new", URL="https://example.org/v1")
    expected = shell(own, tools="/mended", KEY="new", URL="https://example.org/v1")
    expected["PATH"] += f":{other}/.venv/bin"
    assert renewed_variables(old, new, str(own)) == expected
    assert renewed_variables(old, old, str(own)) == old
    assert renewed_variables(old, {"PATH": "/usr/bin"}, str(own))["APP"] == old["APP"]


async def test_show_says_which_task_waits_for_an_approval(runtime, agents):
    async def work(handle, task, number):
        if task.excerpt == "a":
            await handle.wait_approval(await ask(handle))
        await trio.sleep_forever()

    async def outcomes():
        await settle()
        view = await runtime.call("queue.show", {"name": "q"})
        return ["approval" in task_excerpts(task)[1] for task in view["tasks"]]

    agents.work = work
    await runtime.create_queue("q", agent="claude")
    await runtime.add_tasks("q", "a\nb", lines=True)
    assert await outcomes() == [True, False]
    await runtime.approve((await runtime.approvals()).approvals[0].request_id)
    assert await outcomes() == [False, False]
