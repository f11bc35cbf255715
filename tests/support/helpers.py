from contextlib import contextmanager

import pytest
import trio

from moot.actors import MootError
from moot.actors.base.home import write_atomically
from moot.actors.runtime.opening import services_of

INBOX = "inbox:"


@contextmanager
def refused(code, match=None):
    with pytest.raises(MootError, match=match) as caught:
        yield
    assert caught.value.code == code


async def settle():
    """On the virtual clock, time passes only when every task is blocked."""
    await trio.sleep(0.1)


async def external(runtime, name, **options):
    await runtime.new_session(name, **options)
    return await runtime.acting_as(name)


async def bodies(handle, topic=INBOX, **options):
    return [message.body for message in (await handle.read(topic, **options)).messages]


async def state_of(runtime, name):
    session = await runtime.session(name)
    return session.state, session.reason


async def read_page(handle):
    page = await handle.page()
    await handle.ack_page(page.receipt)
    return page


async def outcome_of(handle, request_id, timeout=None):
    result = await handle.wait_requests([request_id], timeout=timeout)
    await handle.ack_page(result.receipt)
    return result.outcomes[0] if result.outcomes else None


async def configure(runtime, toml):
    """It writes on the loop, since the virtual clock would run on while a thread did."""
    write_atomically(services_of(runtime).home.config, toml)
    return await runtime.reload()


class Background:
    """A call in a task of its own. `result` is None until it returns."""

    def __init__(self, nursery, call, *args):
        self.result = None
        nursery.start_soon(self._run, call, args)

    async def _run(self, call, args):
        self.result = await call(*args)
