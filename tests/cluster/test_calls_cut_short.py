"""A call waits for the network when its runtime closes, or its caller leaves."""

import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from moot.actors import open_runtime
from moot.actors.api.caller import Caller
from moot.actors.runtime.opening import services_of
from moot.storage.secrets import OPERATOR_TOKEN
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT, until


@pytest.fixture
def home(tmp_path, database_url):
    (tmp_path / "config.toml").write_text(f'[storage]\nurl = "{database_url}"')
    return tmp_path


async def test_a_read_that_outlasts_its_runtime_is_told_so(home):
    has_begun = threading.Event()

    def slow_read(store):
        store.last_serial()
        has_begun.set()
        store._database.rows(f"SELECT pg_sleep({TIMEOUT})")

    async def read(storage):
        with trio.fail_after(TIMEOUT / 4), refused("unreachable", "shut down"):
            await storage.read(slow_read)

    async with trio.open_nursery() as nursery, open_runtime(home) as runtime:
        nursery.start_soon(read, services_of(runtime).storage)
        await trio.to_thread.run_sync(has_begun.wait)


async def test_a_rotation_whose_caller_leaves_gives_all_the_same_token(home):
    async with open_runtime(home) as runtime:
        services, may_go_on = services_of(runtime), threading.Event()
        old = (home / OPERATOR_TOKEN).read_text().strip()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(services.storage.write, lambda _: may_go_on.wait())
            nursery.start_soon(runtime.rotate_token)
            await wait_all_tasks_blocked()
            nursery.cancel_scope.cancel()
            may_go_on.set()
        stored = await services.storage.write(lambda store: store.secrets.all()[OPERATOR_TOKEN])

        async def is_handed_out():
            return (home / OPERATOR_TOKEN).read_text().strip() == stored

        await until(is_handed_out)
        assert stored != old
        assert (await Caller.with_token(services, stored, 0)).is_operator
