"""The protocol core's decisions, with time as a number."""

import json

import pytest

from moot.actors import MootError
from moot.actors.base.home import Home
from moot.gateway.client.core import Core
from moot.gateway.client.endpoint import Endpoint, NoDaemon, Unresponsive, refusal
from moot.gateway.client.multiplexer import Multiplexer
from tests.support.helpers import refused

SILENT, DOWN = Unresponsive("there"), NoDaemon("there", "it went away")
LEADERLESS = refusal(503, b'{"code": "storage-unreachable", "error": "No leader yet."}')


@pytest.fixture
def endpoint(tmp_path):
    return Endpoint(Home(tmp_path), "ws://a/v1,ws://b/v1", "token")


def search(core, call, failures, now=0):
    """Return the time, gateway and timeout of each attempt, until the call is settled."""
    attempts = []
    while call.outcome is None:
        host, timeout = core.route.gateway.host, core.route.handshake_seconds
        attempts.append((now, host, timeout))
        now += timeout if failures[host] is SILENT else 0
        now += core.failed(failures[host], now)
    return attempts


def test_a_takeover_is_noticed_within_moments_for_as_long_as_the_search_lasts(endpoint):
    core = Core(endpoint, reconnect_timeout=0)
    call = core.begin("whoami", {}, 0)
    times = [
        at for at, host, _ in search(core, call, {"a": SILENT, "b": LEADERLESS}) if host == "b"
    ]
    assert times == pytest.approx([1 + 1.2 * round for round in range(14)])
    with refused("unreachable", "a/v1: it does not respond; ws://b/v1: No leader yet.$"):
        call.result()


def test_a_slow_link_gets_more_time_each_round(endpoint):
    core = Core(endpoint)
    attempts = search(core, core.begin_opening(0), {"a": SILENT, "b": DOWN})
    assert [timeout for _, host, timeout in attempts if host == "a"] == [1, 2, 3, 4, 5, 6]


def test_a_frame_that_outlasts_the_silence_gets_more_time_until_a_connection_holds(endpoint):
    core, allowed = Core(endpoint), []
    for age in (5, 10, 20, 40, 3600):
        core.connected(0)
        core.failed(SILENT, age)
        allowed.append(core.route.silence_seconds)
    assert allowed == [10, 20, 40, 45, 5]


def test_a_wait_with_no_time_left_still_gets_one_try_at_the_next_gateway(endpoint):
    core = Core(endpoint, reconnect_timeout=0)
    call = core.begin("page.arm", {"timeout": 2}, 0)
    for now, host, timeout in ((0, "a", 2), (5, "b", 0)):
        core.connected(now)
        assert core.route.gateway.host == host
        assert json.loads(core.next_frame(now))["params"] == {"timeout": timeout}
        core.failed(SILENT, now + 5)
    assert call.outcome is SILENT


def test_a_wait_that_is_days_old_has_its_whole_reconnect_timeout_when_the_daemon_goes(endpoint):
    core = Core(endpoint)
    call = core.begin("page.arm", {}, 0)
    core.connected(0)
    core.next_frame(0)
    core.failed(DOWN, 1e6)
    attempts = search(core, call, {"a": DOWN, "b": DOWN}, 1e6)
    assert attempts[-1][0] == pytest.approx(1e6 + 30, abs=0.1)


def test_one_gateway_that_has_lost_its_home_does_not_end_the_calls(endpoint):
    core = Core(endpoint)
    call = core.begin("page.arm", {}, 0)
    core.connected(0)
    core.failed(MootError("home-gone", "It was deleted."), 9)
    assert (call.outcome, core.route.gateway.host) == (None, "b")


def test_calls_are_repeated_in_their_order_without_those_that_are_over(endpoint):
    core = Multiplexer(endpoint)
    core.connected(0)
    calls = [core.begin("msg.pub", {"key": key}, 0) for key in "abcd"]
    core.next_frame(0)
    core.receive(json.dumps({"id": calls[1].id, "result": {}}))
    core.abandon(calls[2])
    core.failed(DOWN, 9)
    core.begin("msg.pub", {"key": "e"}, 9)
    core.connected(10)
    assert [call["params"]["key"] for call in json.loads(core.next_frame(10))] == list("ade")
    assert core.next_frame(10) is None


def frames(core):
    return [json.loads(frame) for frame in iter(lambda: core.next_frame(0), None)]


def begin_read(core, after):
    return core.begin("msg.subscribe", {"topic": "t", "after": after, "paced": True}, 0)


def push(core, cursor):
    params = {"subscription": "sub_1", "messages": [], "cursor": cursor}
    core.receive(json.dumps({"method": "msg.batch", "params": params}))


def test_a_read_resumes_its_subscription_and_opens_another_after_a_failover(endpoint):
    core = Multiplexer(endpoint)
    core.connected(0)
    first = begin_read(core, 0)
    assert [frame["method"] for frame in frames(core)] == ["msg.subscribe"]
    core.receive(json.dumps({"id": first.id, "result": {"subscription": "sub_1"}}))
    push(core, 7)
    assert (first.result()["cursor"], frames(core)) == (7, [])
    second = begin_read(core, 7)
    assert [frame["method"] for frame in frames(core)] == ["msg.more"]
    core.failed(DOWN, 9)
    core.connected(10)
    [frame] = frames(core)
    assert (frame["method"], frame["params"]["after"], frame["id"]) == (
        "msg.subscribe",
        7,
        second.id,
    )


def test_a_read_that_is_cancelled_before_its_subscription_has_an_id_ends_that(endpoint):
    core = Multiplexer(endpoint)
    core.connected(0)
    read = begin_read(core, 0)
    frames(core)
    core.abandon(read)
    core.receive(json.dumps({"id": read.id, "result": {"subscription": "sub_1"}}))
    push(core, 7)
    assert ([frame["method"] for frame in frames(core)], read.outcome) == (
        ["msg.unsubscribe"],
        None,
    )


@pytest.mark.parametrize(
    ("first", "second", "method"),
    [
        (None, 5, "msg.subscribe"),
        (5, None, "msg.subscribe"),
        (5, 5, "msg.subscribe"),
        (5, 3, "msg.more"),
    ],
)
def test_a_read_resumes_only_a_subscription_with_its_own_deadline(endpoint, first, second, method):
    core, params = Multiplexer(endpoint), {"topic": "t", "paced": True}
    core.connected(0)
    read = core.begin("msg.subscribe", params | {"after": 0, "timeout": first}, 0)
    frames(core)
    core.receive(json.dumps({"id": read.id, "result": {"subscription": "sub_1"}}))
    push(core, 7)
    core.begin("msg.subscribe", params | {"after": 7, "timeout": second}, 2)
    assert [frame["method"] for frame in frames(core)] == [method]
