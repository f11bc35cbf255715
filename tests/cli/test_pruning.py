"""The commands that clean up, and the raw body of a message."""

import os


def test_sessions_are_listed_by_state_killed_by_tree_and_deleted_together(moot):
    client = moot.client()
    for name, parent in (("lead", ""), ("aide", "lead"), ("boss", ""), ("done", "boss")):
        client.new_session(name, parent=parent)
    client.kill("done")
    moot("session", "kill", "lead", "--children")
    rows = moot.text("session", "list", "--state", "ended").out.splitlines()[1:]
    assert [row.removeprefix("└─ ").split()[0] for row in rows] == ["lead", "aide", "done"]
    result = moot("session", "delete", "lead", "boss", "aide", code=1)
    assert result.lines == [{"deleted": "lead"}, {"deleted": "aide"}]
    assert result.error["code"] == "session-alive"


def test_prune_says_what_would_go_and_what_went_in_every_project(moot):
    moot("project", "init", "shop")
    moot("msg", "pub", "-t", "news", "x")
    moot("room", "create", "hall")
    moot("room", "create", "yard")
    assert moot("room", "delete", "yard").json == {"deleted": "yard"}
    assert "--older-than" in moot("prune", code=2).error["error"]
    assert moot.text("prune", "--older-than", "1d").out.startswith("Nothing")
    planned = moot.text("prune", "--older-than", "0", "--dry-run").out
    assert planned.startswith("Would remove:\n  1 room: hall\n  1 topic: news\n")
    pruned = moot.with_env(MOOT_PROJECT="default")("prune", "--older-than", "0").json
    assert (pruned["rooms"], pruned["topics"]) == (["shop::hall"], ["shop::news"])


def test_a_raw_body_is_exact_in_a_pipe_and_stays_text_on_a_terminal(moot):
    body = "é\r\n\x1b[2Jno newline at the end"
    id = moot.client().pub("t", body).id
    assert moot("msg", "show", id, "--raw").out == body
    screen, terminal = os.openpty()
    moot.spawn("msg", "show", id, "--raw", stdout=terminal).finish()
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"[2Jno newline" in shown
    assert b"\x1b" not in shown
