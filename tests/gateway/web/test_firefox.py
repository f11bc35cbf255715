"""The main flows in a second browser: on the gateway's port, and as a phone behind a proxy."""

from urllib.parse import urlsplit

import pytest

from tests.support.needs import need

from .app import SCREENS, agent
from .firefox import open_firefox
from .proxy import https_proxy
from .traffic import bodies


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with open_firefox(need("firefox-esr"), tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


def go_through_the_main_flows(moot, operator, firefox):
    api = agent(moot, operator, "api")
    api.send("operator", "The café is **open**.\n\n| a | b |\n|-|-|\n| 1 | 2 |")
    question = api.request("operator", "Which port?")
    firefox.click("nav a", "Sessions")
    firefox.click(".list a.row", "api")
    firefox.find(".message td", "2")

    firefox.type("Answer api", "7400")
    firefox.click("button", "Answer")
    assert api.wait_requests([question.request_id], timeout=60).outcomes[0].answer == "7400"
    firefox.type("Message api", "thanks")
    firefox.click("button", "Send")
    firefox.find(".outcome", "Sent.")
    assert bodies(api, all=True) == ["7400", "thanks"]

    asked = api.call("approval.ask", {"tool": "Bash", "input": '{"command": "make"}'})
    firefox.click("a", "Approve or deny")
    firefox.click("button", "Approve")
    decision = api.call("approval.wait", {"request_id": asked["request_id"], "timeout": 60})
    assert decision["verdict"] == "approved"

    firefox.press("/")
    firefox.type("Search messages", "CAFE")
    firefox.click(".hit mark", "café")
    firefox.find("article[aria-current] mark", "café")
    assert firefox.errors == []


def test_the_main_flows_work_in_firefox(moot, operator, firefox):
    firefox.open(moot("web").json["url"], **SCREENS["desktop"]["viewport"])
    go_through_the_main_flows(moot, operator, firefox)


def test_the_main_flows_work_behind_an_https_proxy(moot, operator, firefox):
    port = urlsplit(operator.status().url).port
    with https_proxy(port) as origin:
        moot.configure(f'[gateway]\nport = {port}\norigins = ["{origin}"]')
        moot("daemon", "restart")
        link = moot("web", "--origin", origin).json["url"]
        assert link.startswith("https://")
        firefox.open(link, **SCREENS["phone"]["viewport"])
        go_through_the_main_flows(moot, operator, firefox)
