"""What every handle promises, embedded or over the wire."""

import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace

import anyio
import pytest

from moot.actors.base.home import Home
from moot.actors.base.limits import OPEN_WAITS
from moot.actors.base.version import VERSION
from moot.cli.output.exits import ExitCode
from moot.gateway.client.blocking import BlockingClient
from moot.gateway.client.endpoint import Endpoint
from moot.storage.addresses import new_key
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT, eventually

from .kinds import CANCELLED, CLIENTS, KINDS, Embedded, until, with_each

AWAITED = {name: KINDS[name] for name in ("embedded", "trio", "asyncio")}


@pytest.fixture
def home(kind, request, tmp_path):
    return tmp_path if isinstance(kind, Embedded) else request.getfixturevalue("daemon").home


@pytest.fixture
def open_fleet(kind, home):
    """Gives the operator's handle, those of two new sessions, and a new topic."""

    @asynccontextmanager
    async def open_fleet():
        unique = new_key()
        async with kind.open(home) as moot:
            fleet = SimpleNamespace(moot=moot, topic=f"t{unique}")
            fleet.a_name, fleet.b_name = f"a{unique}", f"b{unique}"
            fleet.a = await moot.acting_as((await moot.new_session(fleet.a_name)).id)
            fleet.b = await moot.acting_as((await moot.new_session(fleet.b_name)).id)
            yield fleet

    return open_fleet


def bodies(messages):
    return [message.body for message in messages]


async def is_listening(moot, name, expected=True):
    return (await moot.session(name)).listening == expected


async def answer_one(me, text):
    page = await me.arm()
    await me.respond(page.requests[0].request_id, text)
    await me.ack_page(page.receipt)


@with_each(KINDS)
async def test_mail_comes_whole_and_is_marked_only_by_its_receipt(kind, open_fleet):
    body = 'é "quoted"\n😀' * 100_000
    async with open_fleet() as f:
        await f.a.send(f.b_name, body)
        page = await f.b.arm()
        [message] = (await f.b.read("inbox:")).messages
        assert (message.body, page.cut) == (body, (message.id,))
        await f.b.ack_page(page.receipt)
        assert (await f.b.read("inbox:")).messages == ()


@with_each(KINDS)
async def test_a_refusal_is_a_moot_error_and_the_handle_goes_on(kind, open_fleet):
    async with open_fleet() as f:
        for code, verb in [
            ("unknown-target", partial(f.a.send, "nobody", "x")),
            ("unknown-target", partial(f.moot.acting_as, "nobody")),
            ("unknown-method", partial(f.a.call, "no.such")),
            ("forbidden", f.a.reload),
            ("invalid", partial(f.a.pub, f.topic, 1)),
            ("invalid", partial(f.a.pub, f.topic, "\ud800")),
            ("invalid", partial(f.a.arm, timeout=-1)),
            ("too-large", partial(f.a.pub, f.topic, "x" * (5 << 20))),
        ]:
            with refused(code):
                await verb()
        assert (await f.a.pub(f.topic, "x")).seq == 1


@with_each(KINDS)
async def test_an_error_of_the_block_comes_out_as_itself_and_closes_the_handle(kind, open_fleet):
    with pytest.raises(ZeroDivisionError):
        async with open_fleet() as f:
            raise ZeroDivisionError
    with refused("unreachable"):
        await f.a.whoami()


@with_each(KINDS)
async def test_a_wait_that_times_out_says_so(kind, open_fleet):
    async with open_fleet() as f:
        assert (await f.b.arm(timeout=0)).status == "timeout"
        assert (await f.a.ask(f.b_name, "Well?", timeout=0)).status == "pending"
        assert bodies((await f.b.arm(timeout=0)).requests) == ["Well?"]


@with_each(KINDS)
async def test_ask_returns_the_answer_and_marks_it_read(kind, open_fleet):
    async with open_fleet() as f, anyio.create_task_group() as tasks:
        tasks.start_soon(answer_one, f.b, "Yes")
        assert (await f.a.ask(f.b_name, "Well?")).answer == "Yes"
        assert (await f.a.read("inbox:")).messages == ()


@with_each(KINDS)
async def test_a_subscription_has_the_backlog_and_then_what_comes(kind, open_fleet):
    async with open_fleet() as f, anyio.create_task_group() as tasks:
        await f.a.pub(f.topic, "old")
        messages = f.b.subscribe(f.topic)
        assert (await anext(messages)).body == "old"
        for _ in range(30):
            tasks.start_soon(f.a.pub, f.topic, "new")
        assert [(await anext(messages)).seq for _ in range(30)] == list(range(2, 32))


@with_each(KINDS)
async def test_a_reader_that_lags_holds_up_no_call_and_skips_what_it_has_acked(kind, open_fleet):
    async with open_fleet() as f:
        await f.a.pub(f.topic, "first")
        messages = f.b.subscribe(f.topic)
        await anext(messages)
        await f.a.pub_many(f.topic, ["x" * 1000] * 1000)
        await f.b.ack(f.topic, through=101)
        assert [(await anext(messages)).seq for _ in range(900)] == list(range(102, 1002))


@with_each(KINDS)
async def test_a_subscription_has_only_its_thread(kind, open_fleet):
    async with open_fleet() as f:
        root = await f.a.pub(f.topic, "root")
        messages = f.b.subscribe(f.topic, thread_id=root.id)
        assert (await anext(messages)).body == "root"
        await f.a.pub(f.topic, "other")
        await f.a.pub(f.topic, "reply", thread_id=root.id)
        assert (await anext(messages)).body == "reply"


@with_each(AWAITED)
async def test_a_subscriber_listens_to_its_inbox_only_while_it_waits(kind, open_fleet):
    async with open_fleet() as f:
        messages = f.b.subscribe("inbox:")
        for ending in ("mail", "cancellation", "mail"):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(messages.__anext__)
                await until(partial(is_listening, f.moot, f.b_name))
                if ending == "mail":
                    await f.a.send(f.b_name, "x")
                else:
                    tasks.cancel_scope.cancel()
            await until(partial(is_listening, f.moot, f.b_name, False))


@with_each(KINDS)
async def test_dropped_subscriptions_do_not_use_up_the_connection(kind, open_fleet):
    async with open_fleet() as f:
        await f.a.pub(f.topic, "x")
        for _ in range(OPEN_WAITS + 1):
            assert (await anext(f.b.subscribe(f.topic))).seq == 1


@with_each(KINDS)
async def test_a_paused_subscription_to_a_deleted_inbox_fails(kind, open_fleet):
    async with open_fleet() as f:
        await f.a.send(f.b_name, "x")
        messages = f.moot.subscribe(f"inbox:{f.b_name}")
        await anext(messages)
        await f.moot.kill(f.b_name)
        await f.moot.delete_session(f.b_name)
        with refused("unknown-target"):
            await anext(messages)


def test_the_cli_follows_several_topics_of_one_sender_until_its_timeout(daemon):
    operator, (one, two) = daemon.client(), (new_key(), new_key())
    wanted = daemon.client(operator.new_session("followed").name)
    wanted.pub(one, "old")
    arguments = ("msg", "sub", "-t", one, "-t", two, "--from", "followed", "--follow", "--ack")
    follower = daemon.spawn(*arguments, "--limit", "3")
    for topic in (two, one):
        eventually(
            lambda: not any(operator.read(t, senders=["followed"]).messages for t in (one, two))
        )
        daemon.client(operator.new_session(f"other-{topic}").name).pub(topic, "unwanted")
        wanted.pub_many(topic, ["new"] if topic == two else ["last", "over the limit"])
    follower.finish()
    assert bodies(operator.read(one).messages) == ["unwanted", "over the limit"]
    assert bodies(operator.read(two).messages) == ["unwanted"]
    timed_out = daemon(
        "msg", "sub", "-t", new_key(), "--follow", "--timeout", "1s", code=ExitCode.TIMED_OUT
    )
    assert timed_out.error["code"] == "timeout"


def test_the_handshake_has_the_daemons_version(daemon):
    client = BlockingClient(Endpoint(Home(daemon.home)))
    client.open()
    client.close()
    assert client.daemon_version == VERSION


async def at_every_moment(kind, prepare, verb, check):
    """Cancels `verb` at each moment in turn, until it is quicker than the moment."""
    cancellations = 0
    for moment in count():
        await prepare(str(moment))
        result = await kind.cancelled_at(moment, verb)
        await check(str(moment), result)
        cancellations += result is CANCELLED
        if result is not CANCELLED and moment % 2 == 0:
            assert cancellations
            return


@pytest.mark.parametrize("verb", ["arm", "page"])
@with_each(KINDS)
async def test_a_cancelled_page_leaves_its_mail_for_the_very_next(kind, open_fleet, verb):
    async def check(text, page):
        page = await f.b.page() if page is CANCELLED else page
        assert bodies(page.messages) == [text]
        await f.b.ack_page(page.receipt)

    async with open_fleet() as f:
        await at_every_moment(kind, partial(f.a.send, f.b_name), getattr(f.b, verb), check)


@with_each(KINDS)
async def test_a_cancelled_wait_for_an_answer_leaves_it_for_the_page(kind, open_fleet):
    async def prepare(text):
        ids[:] = [(await f.a.request(f.b_name, "Well?")).request_id]
        await answer_one(f.b, text)

    async def check(text, waited):
        if waited is CANCELLED:
            waited = await f.a.page()
            assert bodies(waited.messages) == [text]
        await f.a.ack_page(waited.receipt)

    ids = []
    async with open_fleet() as f:
        await at_every_moment(kind, prepare, partial(f.a.wait_requests, ids), check)


@with_each(AWAITED)
async def test_a_cancelled_ask_never_marks_an_answer_that_it_does_not_return(kind, open_fleet):
    async def answer_all():
        while True:
            await answer_one(f.b, "Yes")

    async def count_answers(_, outcome=CANCELLED):
        async def all_are_answered():
            return not (await f.a.requests()).requests

        await until(all_are_answered)
        page = await f.a.page()
        await f.a.ack_page(page.receipt)
        seen.extend(bodies(page.messages) + ([] if outcome is CANCELLED else [outcome.answer]))

    seen = []
    async with open_fleet() as f, anyio.create_task_group() as tasks:
        tasks.start_soon(answer_all)
        await at_every_moment(kind, count_answers, partial(f.a.ask, f.b_name, "?"), count_answers)
        await count_answers("")
        assert seen == bodies((await f.a.read("inbox:", all=True)).messages)
        tasks.cancel_scope.cancel()


@with_each(KINDS)
async def test_a_cancelled_subscription_goes_on_without_a_gap(kind, open_fleet):
    async def check(text, message):
        assert (await anext(messages) if message is CANCELLED else message).body == text

    async with open_fleet() as f:
        messages = f.b.subscribe(f.topic)
        await at_every_moment(kind, partial(f.a.pub, f.topic), messages.__anext__, check)


@with_each(KINDS)
async def test_a_cancelled_write_is_stored_once_if_it_is_repeated_by_key(kind, open_fleet):
    async def prepare(text):
        keys.append(text)

    def publish():
        return f.a.pub(f.topic, keys[-1], key=keys[-1])

    keys = []
    async with open_fleet() as f:
        await at_every_moment(kind, prepare, publish, lambda *_: publish())
        assert bodies((await f.b.read(f.topic)).messages) == keys


@with_each(AWAITED)
async def test_a_cancelled_wait_stops_listening_and_takes_no_task(kind, open_fleet):
    async with open_fleet() as f:
        await f.moot.create_queue(f.topic)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(partial(f.b.take_task, f.topic, wait=True))
            await anyio.wait_all_tasks_blocked()
            tasks.start_soon(f.b.arm)
            await until(partial(is_listening, f.moot, f.b_name))
            tasks.cancel_scope.cancel()
        await until(partial(is_listening, f.b, f.b_name, False))
        await f.moot.add_tasks(f.topic, "work")
        assert (await f.a.take_task(f.topic)).task.body == "work"


@with_each({name: CLIENTS[name] for name in ("trio", "asyncio")})
async def test_a_cancellation_frees_mail_whose_answer_is_on_its_way(kind, open_fleet, daemon):
    async with open_fleet() as f:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(f.b.arm)
            await until(partial(is_listening, f.moot, f.b_name))
            operator = daemon.client()  # which holds up this loop, so the answer lies unread
            operator.send(f.b_name, "crossed")
            eventually(lambda: not operator.page(f.b_name).messages)
            tasks.cancel_scope.cancel()
        assert bodies((await f.b.page()).messages) == ["crossed"]


@with_each({name: CLIENTS[name] for name in ("trio", "asyncio")})
async def test_a_cancellation_does_not_wait_for_a_frozen_daemon(kind, open_fleet):
    async with open_fleet() as f:
        os.kill(pid := (await f.moot.status()).pid, signal.SIGSTOP)
        try:
            for verb in (f.b.arm, partial(f.moot.acting_as, f.a_name)):
                with anyio.move_on_after(0.05) as scope:
                    await verb()
                assert scope.cancelled_caught
        finally:
            os.kill(pid, signal.SIGCONT)
        await f.a.send(f.b_name, "thawed")
        assert bodies((await f.b.arm()).messages) == ["thawed"]


def test_ctrl_c_ends_a_blocking_wait_and_the_handle_goes_on(daemon):
    program = """
import signal
from moot.gateway import connect_blocking
signal.signal(signal.SIGINT, signal.default_int_handler)
with connect_blocking(acting_as="interrupted") as me:
    try:
        me.arm()
    except KeyboardInterrupt:
        print(me.whoami().sender_name)
"""
    operator = daemon.client()
    operator.new_session("interrupted")
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as script:
        eventually(lambda: operator.session("interrupted").listening)
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=TIMEOUT)[0] == b"interrupted\n"


@with_each(CLIENTS)
async def test_waits_writes_and_subscriptions_ride_out_a_restart(kind, open_fleet, daemon):
    async def wait():
        pages.append(await f.b.arm())

    pages = []
    async with open_fleet() as f:
        first = await f.a.pub(f.topic, "before", key="k")
        messages = f.moot.subscribe(f.topic)
        assert (await anext(messages)).body == "before"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(wait)
            await until(partial(is_listening, f.moot, f.b_name))
            daemon.kill_daemon()
            tasks.start_soon(f.a.send, f.b_name, "during")
            await anyio.to_thread.run_sync(daemon, "daemon", "start")
        assert bodies(pages[0].messages) == ["during"]
        assert await f.a.pub(f.topic, "before", key="k") == first
        await f.a.pub(f.topic, "after")
        assert (await anext(messages)).body == "after"


@with_each({"embedded": KINDS["embedded"]})
async def test_a_runtime_that_opens_again_has_the_keys_and_the_unacked_mail(kind, open_fleet, home):
    async with open_fleet() as f:
        first = await f.a.send(f.b_name, "before", key="k")
        await f.b.arm()
    async with kind.open(home) as moot:
        a, b = await moot.acting_as(f.a_name), await moot.acting_as(f.b_name)
        assert await a.send(f.b_name, "before", key="k") == first
        assert bodies((await b.arm()).messages) == ["before"]
