"""Alerts through Apprise to services on loopback that refuse a long text."""

import pytest

from moot.actors.attention.alerts import Target, alert_of
from moot.actors.attention.needs import Need

KINDS = ("approval", "question", "needs-input", "stalled", "cannot-start", "provider-error")
KINDS += ("host-away", "unreachable", "over-budget", "stuck-queue", "failed-task", "crashed")


def alert_about(kinds, text=""):
    cause, command = "its run exited with code 3", "moot session resume builder"
    needs = [
        Need(f"{n:010}", kind, f"builder-{n}", cause, "", 0, f"{command}-{n}", text)
        for n, kind in enumerate(kinds, start=10)
    ]
    return alert_of(needs, include_text=True, origin="https://laptop.example")


async def sent(alert, service, url):
    assert await Target("id", "label", url).send(alert) == ""
    return service.taken


def mastodon(serve, query=""):
    service = serve()
    service.is_too_long = lambda post: len(post["status"]) > 500
    return service, f"mastodon://token@127.0.0.1:{service.server_port}?visibility=private{query}"


@pytest.mark.parametrize("kinds", [KINDS[:4] * 2, KINDS * 3], ids=["long-body", "long-title"])
async def test_a_service_gets_the_whole_entries_that_fit_and_a_count_of_the_rest(serve, kinds):
    alert = alert_about(sorted(kinds))
    [post] = await sent(alert, *mastodon(serve))
    text = post["status"]
    *shown, closing = text.removeprefix(alert.title).strip().split("\n\n")
    assert shown == alert.body.split("\n\n")[: len(shown)] != []
    assert closing == f"And {len(kinds) - len(shown)} more: moot status"


async def test_a_url_that_asks_for_several_posts_gets_every_entry(serve):
    posts = await sent(alert_about(KINDS[:6]), *mastodon(serve, "&overflow=split"))
    assert "".join(post["status"] for post in posts).count("/#/overview/") == 6


async def test_ntfy_counts_bytes_and_takes_a_short_title(serve):
    ntfy = serve()
    ntfy.is_too_long = lambda post: len(post["message"].encode()) > 4096 or len(post["title"]) > 200
    [post] = await sent(alert_about(KINDS * 2, "🙂" * 200), ntfy, ntfy.url())
    assert post["message"].endswith("And 23 more: moot status")


async def test_a_service_of_two_lines_says_where_the_rest_is(serve):
    kodi = serve()
    [post] = await sent(alert_about(KINDS[:3]), kodi, f"kodi://127.0.0.1:{kodi.server_port}")
    lines = post["params"]["message"].splitlines()
    assert lines == ["builder-10: its run exited with code 3 (approval)", "And 2 more: moot status"]
