"""Each role may call what it is meant to, and nothing else."""

import json
from contextlib import closing
from itertools import product
from typing import get_args

import apsw
import attrs
import pytest

from moot.actors.api.grants import Role
from moot.actors.api.methods import TABLE
from moot.storage.tokens import TokenRole

from .rights import RIGHTS
from .wire import call, code_of, exchange

SECRET = "hunter2"
HIDDEN = "classified"  # in every text that is not the project shop's


def test_somebody_has_decided_who_may_call_each_method():
    undecided = {name: " ".join(sorted(TABLE[name].roles)) for name in TABLE.keys() - RIGHTS.keys()}
    assert not undecided, (
        f"Decide who may call {undecided}. Say so with `who` and `also=` in its @method, and then "
        "add its name under those roles in tests/gateway/access/rights.py."
    )
    assert RIGHTS.keys() == TABLE.keys(), "Take it out of tests/gateway/access/rights.py."


@pytest.fixture(scope="module")
def tokens(daemon):
    named = {role: daemon.operator.create_token(role, role).token for role in get_args(TokenRole)}
    return named | {"operator": daemon.token, "session": daemon.operator.new_session("any").token}


@pytest.mark.parametrize("way", ["websocket", "post"])
@pytest.mark.parametrize("role", get_args(Role))
def test_every_method_is_open_to_exactly_its_roles(daemon, tokens, role, way):
    # The right is checked first, so a call that is let in is then invalid, and does nothing.
    batch = [call(method, no_such_parameter=1) for method in sorted(RIGHTS)]
    if way == "post":
        answers = daemon.post(tokens[role], batch)
    else:
        with daemon.websocket(tokens[role]) as peer:
            answers = exchange(peer, batch)
    codes = dict(zip(sorted(RIGHTS), map(code_of, answers), strict=True))
    assert set(codes.values()) <= {"invalid", "forbidden", "needs-session"}
    let_in = {method for method, code in codes.items() if code == "invalid"}
    assert let_in == {method for method, roles in RIGHTS.items() if role in roles}, (
        "A method's @method and tests/gateway/access/rights.py disagree. Mend one of them."
    )


def test_whoami_gives_the_role_and_no_named_token_becomes_a_session(daemon, tokens):
    for role in set(tokens) - {"notifier"}:
        identity = daemon.post(tokens[role], call("whoami"))["result"]
        name = role if role in get_args(TokenRole) else None
        assert (identity["role"], identity.get("token_name")) == (role, name)
    for role in get_args(TokenRole):
        assert daemon.status_for(tokens[role], "?as=any") == 403
        assert daemon.status_for(tokens[role], "?as=operator") == 403
    identity = daemon.post(tokens["viewer"], call("whoami"), "?session_id=intruder")["result"]
    assert identity["role"] == "viewer"
    assert "intruder" not in [session.name for session in daemon.operator.sessions().sessions]


def fill(daemon, project, text):
    """Puts one of everything in a project. Returns values for parameters that name those."""
    place = f"?project={project}"

    def do(method, by="", **params):
        answer = daemon.post(daemon.token, call(method, **params), place + (by and f"&as={by}"))
        assert "result" in answer, answer
        return answer["result"]

    name = f"{project}-one"
    do("session.new", name=f"{name}-idle", title=text, command=["agent", "--key", SECRET])
    session = do("session.new", name=name, title=text, env=[f"KEY={SECRET}"])
    do("room.create", name=name, topic=text)
    do("room.context.append", room=name, text=text)
    do("queue.create", name=name, command=["agent", "--key", SECRET])
    do("queue.pause", name=name)
    do("queue.add", name=name, body=text)
    do("msg.request", to=name, body=text)
    do("msg.schedule", to=name, body=text, delay=1e6)
    do("approval.ask", name, tool="Bash", input=json.dumps({"command": text}))
    written = [
        do("msg.pub", topic=name, body=text),
        do("room.post", room=name, body=text),
        do("msg.send", to=name, body=text),
        do("msg.send", name, to="operator", body=text),
        do("msg.notify", to=name, body=text, source="pr", author="stranger"),
    ]
    names = [name, f"{project}::{name}", session["id"], session["id"][:8]]
    topics = [*names[:2], *(f"room:{n}" for n in names[:2]), *(f"inbox:{n}" for n in names)]
    return {"names": names, "topics": topics, "ids": [each["id"] for each in written]}


@pytest.fixture(scope="module")
def things(daemon):
    for project in ("shop", "blog"):
        (daemon.shell.folder / project).mkdir()
        daemon.operator.init_project(str(daemon.shell.folder / project))
    daemon.operator.send("operator", f"{HIDDEN} words")
    texts = {"shop": "open words", "blog": f"{HIDDEN} words", "default": f"{HIDDEN} words"}
    filled = [fill(daemon, project, text) for project, text in texts.items()]
    daemon.operator.search("words")  # which waits for the index
    return {kind: [value for each in filled for value in each[kind]] for kind in filled[0]}


def calls_of_a_viewer(things):
    """Each method that a viewer may call, aimed at everything that there is."""
    topics = [*things["topics"], "inbox:", "inbox:operator", "_system.status"]
    values = {
        **dict.fromkeys(("name", "room"), things["names"]),
        **dict.fromkeys(("all", "all_projects", "system"), (False, True)),
        "session": [*things["names"], "operator"],
        "id": things["ids"],
        "topic": ["", "blog::", *topics],
        "topics": [[topic] for topic in topics],
        "prefix": ["", "blog::", "default::", "inbox:", "_system."],
        "words": ["words", "one"],
        "subscription": ["sub_0"],
        "timeout": [0],
        "start": [4e9],
    }
    for method in sorted(name for name, roles in RIGHTS.items() if "viewer" in roles):
        fields = attrs.fields(TABLE[method])
        unknown = [f.name for f in fields if f.default is attrs.NOTHING and f.name not in values]
        assert not unknown, f"Give calls_of_a_viewer values for {unknown} of {method}."
        names = [field.name for field in fields if field.name in values]
        for choice in product(*(values[name] for name in names)):
            yield call(method, **dict(zip(names, choice, strict=True)))


def shown_to(daemon, token, things):
    """Each call with its response as text. Subscriptions end with the connection."""
    calls = list(calls_of_a_viewer(things))
    with daemon.websocket(token) as peer:
        answers = exchange(peer, calls)
    assert "internal" not in map(code_of, answers)
    return [(one, json.dumps(answer)) for one, answer in zip(calls, answers, strict=True)]


def test_a_viewer_reads_everything_but_changes_nothing_and_sees_no_secret(daemon, tokens, things):
    with closing(apsw.Connection(str(daemon.shell.home / "moot.db"))) as database:

        def contents():
            tables = "messages unread sessions requests tasks rooms members jail keys"
            return [database.execute(f"SELECT * FROM {name}").fetchall() for name in tables.split()]

        before = contents()
        shown = shown_to(daemon, tokens["viewer"], things)
        assert contents() == before
    answered = {one["method"] for one, text in shown if '"result"' in text}
    assert answered == {method for method, roles in RIGHTS.items() if "viewer" in roles}
    everything = "".join(text for _, text in shown)
    assert HIDDEN in everything
    for secret in (SECRET, *tokens.values()):
        assert secret not in everything
    assert daemon.operator.page().receipt  # nothing is claimed


def test_a_token_for_one_project_learns_nothing_of_another(daemon, things):
    token = daemon.operator.create_token("shop-viewer", "viewer", "shop").token
    shown = shown_to(daemon, token, things)
    for one, text in shown:
        foreign = [word for word in (HIDDEN, "blog", "default-one") if word not in json.dumps(one)]
        assert not [word for word in foreign if word in text], (
            f"{one} shows another project. Narrow it to `caller.project`, or set `spans_projects`."
        )
    own = {one["method"] for one, text in shown if "open words" in text}
    assert own >= {"msg.read", "msg.search", "msg.show", "queue.show", "room.list", "session.list"}

    assert daemon.status_for(token, "?project=blog") == 403
    assert daemon.status_for(token, "?project=shop") == 200
    assert daemon.ask("GET", "/metrics", token).status == 403


def test_a_token_for_the_default_project_learns_nothing_of_another(daemon, things):
    token = daemon.operator.create_token("default-viewer", "viewer", "default").token
    for one, text in shown_to(daemon, token, things):
        assert "open words" not in text, one
        assert "shop" not in text or "shop" in json.dumps(one), one


def test_a_notifier_for_one_project_reaches_only_its_sessions_and_the_operator(daemon, things):
    token = daemon.operator.create_token("shop-ci", "notifier", "shop").token
    targets = [*things["names"], "operator"]
    answers = daemon.post(
        token, [call("msg.notify", to=to, body="x", source="ci") for to in targets]
    )
    reached = [to for to, answer in zip(targets, answers, strict=True) if "result" in answer]
    assert reached == [*things["names"][:4], "operator"]


def test_a_notifier_revives_nobody_who_was_killed_and_has_keys_of_its_own(daemon, tokens):
    daemon.operator.kill(daemon.operator.new_session("killed").id)
    notice = {"to": "killed", "body": "red", "source": "ci", "key": "run-41"}
    revived = daemon.post(tokens["notifier"], call("msg.notify", **notice, revive=True))
    assert code_of(revived) == "forbidden"
    sent = [
        daemon.post(tokens[role], call("msg.notify", **notice))
        for role in ("operator", "notifier", "notifier")
    ]
    assert sent[0]["result"]["id"] != sent[1]["result"]["id"] == sent[2]["result"]["id"]


def test_a_viewer_that_listens_to_an_inbox_does_not_count_as_an_open_wait(daemon, tokens):
    daemon.operator.new_session("watched")
    with daemon.websocket(tokens["viewer"]) as peer:
        for owner in ("watched", "operator"):
            exchange(peer, call("msg.subscribe", topic=f"inbox:{owner}", after=1 << 40))
        exchange(peer, call("whoami"))
        for owner in ("watched", "operator"):
            sent = daemon.post(tokens["session"], call("msg.send", to=owner, body="hello"))
            assert sent["result"]["delivery"]["path"] != "pager"
    assert not daemon.operator.session("watched").listening


def test_a_read_only_link_buys_a_viewers_token_for_good(daemon):
    url = daemon.shell("web", "--read-only").json["url"]
    token = json.loads(daemon.ask("POST", "/v1/login", url.partition("#link=")[2]).body)["token"]
    renewed = json.loads(daemon.ask("POST", "/v1/login", token).body)["token"]
    assert daemon.post(renewed, call("whoami"))["result"]["role"] == "viewer"
    assert code_of(daemon.post(renewed, call("web.link"))) == "forbidden"
    for role in ("", ".operator"):
        assert daemon.status_for(renewed.replace(".viewer", role)) == 401
