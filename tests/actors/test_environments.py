"""Whose variables a launch has, and how long their files last."""

import gzip
from pathlib import Path

import pytest
import trio

from moot.actors import MootError
from moot.actors.runtime.opening import services_of
from tests.compatibility.stored import sample_of
from tests.support.virtual import Agents, open_virtual
from tests.support.waiting import until


async def kept(runtime):
    """On PostgreSQL they are rows."""
    services = services_of(runtime)
    if not services.storage.lease:
        return sorted(path.read_text() for path in Path(services.home.path).glob("environments/*"))
    rows = await services.storage.write(lambda store: store.secrets.all())
    return sorted(text for name, text in rows.items() if name.startswith("environments/"))


async def next_launch(agents, handle, name, **options):
    await trio.sleep(1)
    agents.launches.clear()
    await handle.resume(name, **options)

    async def launched():
        return [launch for launch in agents.launches if launch.session.name == name]

    return (await until(launched))[0]


async def test_only_the_operators_resume_replaces_an_environment(runtime, agents):
    itself = await agents.add("w", environment={"KEY": "old"}, env=["CHOSEN=yes"])
    launch = await next_launch(agents, itself, "w", environment={"KEY": "own"})
    assert launch.environment == {"KEY": "old"}
    assert (await next_launch(agents, runtime, "w")).environment == {"KEY": "old"}
    new = {"KEY": "new", "PATH": "/new"}
    launch = await next_launch(agents, runtime, "w", environment=new | {"MOOT_TOKEN": "t"})
    assert (launch.environment, launch.path, launch.env) == (new, "/new", ("CHOSEN=yes",))
    assert await kept(runtime) == ['{"CHOSEN":"yes"}', '{"KEY":"new","PATH":"/new"}']


async def test_a_child_keeps_the_environment_of_a_deleted_parent(runtime, agents):
    await runtime.register(name="lead", environment={"KEY": "lead"})
    agents.scripts["child"] = None
    await (await runtime.acting_as("lead")).new_session("child")
    await runtime.kill("lead")
    await runtime.delete_session("lead")
    assert (await next_launch(agents, runtime, "child")).environment == {"KEY": "lead"}


async def test_a_refusal_leaves_no_file_and_a_retry_may_come_from_another_shell(runtime):
    first = await runtime.new_session("w", environment={"KEY": "a"}, key="k")
    with pytest.raises(MootError, match="already a session"):
        await runtime.new_session("w", environment={"KEY": "b"})
    assert await kept(runtime) == ['{"KEY":"a"}']
    assert await runtime.new_session("w", environment={"KEY": "c"}, key="k") == first
    await runtime.kill("w")
    await runtime.delete_session("w")
    assert await kept(runtime) == []


async def test_a_sweep_spares_the_files_of_sessions_that_are_being_made(runtime):
    async def make(number):
        for _ in range(number):
            await trio.lowlevel.checkpoint()
        await runtime.register(name=f"s{number}", environment={"KEY": str(number)})

    async with trio.open_nursery() as nursery:
        for number in range(30):
            nursery.start_soon(make, number)
    assert len(await kept(runtime)) == 30


async def test_a_start_removes_what_a_crash_left_and_a_lost_file_stops_no_run(
    tmp_path, autojump_clock, caplog
):
    agents = Agents()
    async with open_virtual(tmp_path / "home", agents) as agents.runtime:
        await agents.add("w", environment={"KEY": "a"})
    [file] = tmp_path.glob("home/environments/*")
    file.rename(file.with_name("never-committed"))
    async with open_virtual(tmp_path / "home", agents) as runtime:
        assert await kept(runtime) == []
        assert (await next_launch(agents, runtime, "w")).environment == {}
    assert "w runs without its environment" in caplog.text


async def test_the_variables_of_format_1_leave_the_database(tmp_path, autojump_clock):
    home, agents = tmp_path / "home", Agents()
    home.mkdir()
    (home / "moot.db").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))
    assert b'"A=b"' in (home / "moot.db").read_bytes()
    agents.scripts["crashed"] = None
    async with open_virtual(home, agents) as runtime:
        assert not any(b'"A=b"' in path.read_bytes() for path in home.glob("moot.db*"))
        assert (await next_launch(agents, runtime, "crashed")).env == ("A=b",)
