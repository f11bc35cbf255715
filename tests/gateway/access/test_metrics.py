"""`/metrics`, as Prometheus's own parser reads it."""

import subprocess
import sys

import trio
from prometheus_client.parser import text_string_to_metric_families

from moot.actors import Exit
from moot.actors.api.caller import Caller
from moot.actors.api.methods.metrics import NAMED_QUEUES
from moot.actors.runtime.opening import services_of
from moot.gateway.server.prometheus import exposition
from moot.gateway.server.serving import metrics_for
from moot.storage.records import Sender
from tests.support.helpers import external, refused, settle


def series_in(text):
    families = text_string_to_metric_families(text.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


async def scrape(runtime):
    return series_in(exposition(await runtime.metrics()))


def test_a_scrape_needs_the_operators_or_a_viewers_token(daemon):
    operator, name = daemon.operator, 'say "é" \\n'
    operator.create_queue(name)
    operator.add_tasks(name, "one\ntwo", lines=True)
    for token, status in [
        (None, 401),
        (operator.create_token("ci", "notifier").token, 403),
        (operator.new_session("agent").token, 403),
    ]:
        assert daemon.ask("GET", "/metrics", token).status == status
    token = operator.create_token("prometheus", "viewer").token
    response = daemon.ask("GET", "/metrics", token, Host="moot.internal")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    series = series_in(response.body)
    assert series["moot_queue_tasks", "default", name, "waiting"] == 2
    assert series["moot_refused_tokens_total",] == 1
    assert series["moot_commit_seconds_count",] == series["moot_commit_seconds_bucket", "+Inf"] >= 5
    assert series["moot_commit_seconds_sum",] > 0


async def test_the_age_is_that_of_the_oldest_mail_that_a_live_session_has_not_read(runtime):
    reader = await external(runtime, "reader")
    await external(runtime, "gone")
    for to in ("gone", "reader", "reader", "operator", "reader"):
        await runtime.send(to, "hello")
        await trio.sleep(100)
    await runtime.kill("gone")
    await reader.ack("inbox:", seqs=[1, 3])
    series = await scrape(runtime)
    ages = [series["moot_oldest_unread_age_seconds", whose] for whose in ("sessions", "operator")]
    assert list(map(round, ages)) == [300, 200]
    assert series["moot_unread_messages", "sessions"] == series["moot_sessions", "ended"] == 1
    await reader.ack("inbox:", all=True)
    assert (await scrape(runtime))["moot_oldest_unread_age_seconds", "sessions"] == 0


async def test_each_failed_wake_is_counted_by_its_cause(runtime, agents):
    exits = iter([Exit(1, provider_error="overloaded")] * 2 + [Exit()])

    async def fail_twice(handle, launch):
        return next(exits)

    await agents.add("worker", fail_twice)
    await runtime.send("worker", "hello")
    await trio.sleep(3600)
    series = await scrape(runtime)
    failures = {key[1]: n for key, n in series.items() if key[0] == "moot_wake_failures_total"}
    assert failures == {"provider": 2, "command": 0, "machine": 0, "ignored_hint": 0}


async def test_hundreds_of_sessions_and_queues_add_no_series_and_lose_no_task(runtime):
    async def add(number):
        await runtime.new_session(f"s{number}", prompt="hello")
        await runtime.create_queue(f"q{number}")
        await runtime.add_tasks(f"q{number}", "task\n" * (1 + (number == 299)), lines=True)

    async def grow(numbers):
        async with trio.open_nursery() as nursery:
            for number in numbers:
                nursery.start_soon(add, number)
        await settle()
        return await scrape(runtime)

    few, many = await grow(range(NAMED_QUEUES + 1)), await grow(range(NAMED_QUEUES + 1, 300))
    assert len(few) == len(many) < 200
    waiting = {key[2]: n for key, n in many.items() if key[-1] == "waiting"}
    assert (sum(waiting.values()), waiting["q299"]) == (301, 2)
    assert many["moot_unread_messages", "sessions"] == 300


async def test_without_the_extra_the_error_names_it(runtime, monkeypatch):
    monkeypatch.delitem(sys.modules, "moot.gateway.server.prometheus")
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with refused("missing-extra", r"moot\[metrics\]"):
        await metrics_for(Caller(services_of(runtime), Sender("operator")))


def test_a_daemon_that_nobody_scrapes_does_not_load_the_library():
    program = "import sys, moot.cli.daemon.process; sys.exit('prometheus_client' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
