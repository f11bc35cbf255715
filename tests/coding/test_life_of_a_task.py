"""From a task's start to its landing, with real git and real processes."""

import re

import pytest

from tests.support.coding import CHECK, profile
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def test_a_task_lands_as_one_commit_and_only_then_is_answered(project):
    project.create(check=f'[ ! -e new ] || until [ -e "$TASKS/go" ]; do sleep 0.02; done; {CHECK}')
    id = project.add("a", "echo new > new; echo two >> list; rm README")
    operator = project.moot.client()
    eventually(lambda: operator.queue("night").tasks[0].state == "checking")
    assert operator.wait_requests([id], timeout=0).outcomes == ()
    assert (project.landed(), operator.queue("night").tasks[0].answer) == ([], None)

    project.signal("go")
    [task] = project.settle()
    assert operator.wait_requests([id]).outcomes[0].answer == "Did a."
    message = project.git("log", "-1", "--format=%B", "moot/night")
    assert message == f"Task a\n\nDid a.\n\nMoot-Task: {id}\n"
    assert (task.number, task.size.files, task.size.insertions, task.size.deletions) == (1, 3, 2, 1)
    assert project.files() == {".gitignore", "list", "new"}
    project.assert_record_matches_git([task])
    assert {session.state for session in operator.sessions().sessions} == {"ended"}
    assert project.git("for-each-ref", "refs/moot") == ""


def test_a_worker_is_told_that_moot_commits_and_how_to_give_up(project):
    project.create()
    id = project.add("a", 'echo half > half; moot msg respond "$ID" --failed "No such API"; exit')
    after = project.add("b", "true", "--after", id)
    gave_up, dependant = project.settle()
    assert "moot commits your changes" in project.prompt("a")
    assert f"moot msg respond {id} --failed" in project.prompt("a")
    assert (gave_up.state, gave_up.cause, gave_up.attempts) == ("failed", "No such API", 1)
    assert (dependant.request_id, dependant.state, project.landed()) == (after, "failed", [])
    assert "+half" in project.moot.text("queue", "diff", "night", "1").out


def test_a_dependant_starts_on_top_of_what_it_comes_after(project):
    project.create()
    first = project.add("a", "echo base > base")
    project.add("b", "cp base copy", "--after", first)
    project.assert_record_matches_git(project.settle())
    assert project.git("show", "moot/night:copy") == "base"


def test_a_failed_check_goes_back_to_the_same_worker_and_uses_an_attempt(project):
    project.create()
    task = project.do("if [ $RUN = 1 ]; then echo BROKEN > x; else sed -i s/BROKEN/fine/ x; fi")
    first, second = project.runs("a")
    assert first == second
    assert "  | ./x:BROKEN" in project.prompt("a", 2)
    assert (task.state, task.attempts, task.output) == ("done", 2, "")
    assert project.git("show", "moot/night:x") == "fine"
    project.assert_record_matches_git([task])


def test_a_change_that_stays_broken_fails_with_its_work_and_the_checks_output(project):
    project.create("--attempts", "2")
    task = project.do("echo BROKEN $RUN > x")
    assert (task.state, task.attempts) == ("failed", 2)
    assert "check failed with exit code 1" in task.cause
    assert (task.output, project.landed()) == ("./x:BROKEN 2", [])
    diff = project.moot("queue", "diff", "night", "1").json
    assert "+BROKEN 2" in diff["text"]
    assert diff["note"] == "Task 1 has not landed."

    (project.tasks / "a.sh").write_text("test ! -e x && echo fine > x")
    project.moot("queue", "retry", "night", "1")
    project.assert_record_matches_git(project.settle())
    assert project.landed() == ["Task a"]


def test_a_conflict_goes_back_as_markers_and_uses_no_attempt(project):
    project.create("--attempts", "1")
    project.add("a", "wait_for b-started; echo a >> list")
    resolve = 'cp list "$TASKS/seen"; sed -i "/^[<=>]/d" list'
    project.add(
        "b", f"[ $RUN = 2 ] || {{ signal b-started; wait_for go; echo b >> list; }}; {resolve}"
    )
    eventually(project.landed)
    project.signal("go")
    tasks = project.settle()
    assert re.fullmatch(r"one <{7} \w+ a ={7} b >{7} \w+", " ".join(project.lines("seen")))
    assert "conflicts with yours in: list" in project.prompt("b", 2)
    assert project.git("show", "moot/night:list") == "one\na\nb"
    assert [task.attempts for task in tasks] == [1, 1]
    project.assert_record_matches_git(tasks)


def test_markers_never_land_even_without_a_check(project):
    project.create("--attempts", "1", check="")
    project.add("a", "wait_for b-started; echo a >> list")
    half_resolve = '[ $RUN != 3 ] || sed -i "/^[<>]/d" list'
    start = "[ $RUN != 1 ] || { signal b-started; wait_for go; echo b >> list; }"
    project.add("b", f"{start}; {half_resolve}")
    eventually(project.landed)
    project.signal("go")
    _, stubborn = project.settle()
    assert (stubborn.state, stubborn.attempts) == ("failed", 1)
    assert "conflict markers in list" in stubborn.cause
    assert (len(project.runs("b")), project.landed()) == (4, ["Task a"])


@pytest.mark.slow
def test_every_task_lands_though_all_change_the_same_line(project):
    project.create("--attempts", "1", "--workers", "4")
    for number in range(10):
        project.add(f"t{number}", '[ $RUN != 1 ] || echo $NAME >> list; sed -i "/^[<=>]/d" list')
    project.assert_record_matches_git(project.settle())
    lines = project.git("show", "moot/night:list").split()
    assert sorted(lines) == ["one", *(f"t{number}" for number in range(10))]


def test_checks_run_side_by_side_and_only_the_change_at_fault_is_blamed(project):
    """The second is checked on top of the first, which is broken and is held up until then."""
    gate = '[ ! -e b ] || touch "$TASKS/both"; [ ! -e a ] || touch "$TASKS/first"'
    gate += '; [ ! -e a ] || until [ -e "$TASKS/both" ]; do sleep 0.02; done'
    project.create("--attempts", "1", check=f"{gate}; {CHECK}")
    project.add("a", "echo BROKEN > a")
    project.add("b", "wait_for first; echo fine > b")
    tasks = project.settle()
    assert [(task.state, task.attempts) for task in tasks] == [("failed", 1), ("done", 1)]
    assert len(project.runs("b")) == 1
    project.assert_record_matches_git(tasks)


def test_a_task_that_changes_nothing_is_done_without_a_commit_and_counted_apart(project):
    project.create()
    project.add("a", "true")
    project.add("b", "wait_for c-started; echo same > same")
    project.add("c", "signal c-started; wait_for go; echo same > same")
    eventually(project.landed)
    project.signal("go")
    tasks = project.settle()
    assert [(task.state, bool(task.commit)) for task in tasks] == [
        ("done", False),
        ("done", True),
        ("done", False),
    ]
    queue = project.moot("queue", "show", "night").json["queue"]
    assert (queue["done"], queue["landed"], queue["unchanged"]) == (3, 1, 2)


def test_the_try_after_a_crash_or_a_timeout_starts_from_a_clean_tree(project):
    project.create("--run-timeout", "3s", "--workers", "1")
    task = project.do(
        """git status --porcelain >> "$TASKS/dirt"; echo "try $RUN" > x$RUN; echo $RUN >> list
        case $RUN in 1) kill -9 $$ ;; 2) sleep 600 ;; esac"""
    )
    assert (task.attempts, project.lines("dirt")) == (3, [])
    assert "but you start from a clean tree" in project.prompt("a", 3)
    assert project.files() == {".gitignore", "README", "list", "x3"}
    assert [len(project.saved(f"try {run}")) for run in (1, 2)] == [1, 1]


def test_worktrees_are_numbered_reused_and_set_up_before_each_task_and_check(project):
    cold = 'test -d deps || { mkdir deps; touch deps/lib; echo $MOOT_SLOT >> "$TASKS/cold"; }'
    project.create(
        "--workers", "2", "--setup", f"{cold}; cp list deps/list", check="cmp list deps/list"
    )
    for name in "abcde":
        gate = {"a": "wait_for b-started", "b": "signal b-started; echo two >> list"}.get(name, ":")
        project.add(name, f'{gate}; test -e deps/lib || exit 1; echo "$MOOT_SLOT $PWD" > {name}')
    assert {(task.state, task.attempts) for task in project.settle()} == {("done", 1)}
    assert sorted(project.lines("cold")) == ["1", "2"]
    seen = {project.git("show", f"moot/night:{name}") for name in "abcde"}
    assert seen == {f"{n} {path}" for n, path in enumerate(project.worktrees(), start=1)}


def test_included_files_are_copied_in_and_are_in_no_commit(project):
    project.commit({".gitignore": ".env\n"})
    project.write({".worktreeinclude": "\ufeff.env\r\nconf/*.key\r\n", ".env": "sesame"})
    project.write({"conf/a.key": "sesame", "conf/other": ""})
    project.create(check="test $(cat .env conf/a.key) = sesamesesame && test ! -e conf/other")
    task = project.do("wc -c < .env > size; echo more >> .env; rm .gitignore; git add -f .")
    assert (task.state, project.files()) == ("done", {"README", "list", "size"})
    project.moot("queue", "delete", "night")
    assert "sesame" not in project.git("log", "--all", "--patch")
    assert (project.folder / ".env").read_text() == "sesame"


def test_workers_and_checks_start_in_the_users_subfolder(project):
    project.commit({"web/app": "app\n"})
    project.moot.folder = project.folder / "web"
    project.create(check="test -e app")
    assert project.do("cp app copy").state == "done"
    assert "web/copy" in project.files()


def test_a_cancelled_task_keeps_its_work_and_frees_its_worktree(project):
    project.create("--workers", "1", check='[ ! -e slow ] || { touch "$TASKS/in"; sleep 600; }')
    project.add("a", "echo half > half; signal started; sleep 600")
    project.add("b", "echo slow > slow")
    project.add("c", "echo c > c")
    project.wait_for("started")
    project.moot("queue", "cancel", "night", "1")
    project.wait_for("in")
    project.moot("queue", "cancel", "night", "2")
    assert [task.state for task in project.settle()] == ["cancelled", "cancelled", "done"]
    assert project.files() == {".gitignore", "README", "list", "c"}
    diffs = project.moot("queue", "diff", "night", "1", "2").lines
    assert ["+half" in diffs[0]["text"], "+slow" in diffs[1]["text"]] == [True, True]
    assert len(project.moot.processes()) == 1


def test_a_check_has_a_time_limit_and_no_token(project):
    hang = "test ! -e x || { setsid sleep 600 & sleep 600; }"
    project.create("--attempts", "1", "--check-timeout", "2s", check=f'env > "$TASKS/env"; {hang}')
    task = project.do("touch x")
    assert task.cause.endswith("The check took longer than its limit of 2s.")
    assert not [line for line in project.lines("env") if re.search("TOKEN|SESSION", line)]
    assert len(project.moot.processes()) == 1


def test_mail_does_not_wake_a_worker_whose_worktree_is_being_checked_or_is_anothers(project):
    gate = '[ ! -e a ] || { touch "$TASKS/in"; until [ -e "$TASKS/go" ]; do sleep 0.02; done; }'
    project.create(check=gate)
    project.add("a", "touch a")
    project.wait_for("in")
    project.moot("msg", "send", "night-1", "Are you there?")
    project.signal("go")
    project.settle()
    assert project.moot("session", "show", "night-1").json["runs"] == 1
    for command in (["session", "resume", "night-1"], ["msg", "send", "night-1", "--revive", "Hi"]):
        assert project.moot(*command, code=1).error["code"] == "session-ended"


def test_a_profile_in_a_repository_uses_worktrees_unless_told_not_to(project, moot):
    moot.configure(profile("scripted", project.worker))
    project.git("init", "--quiet", str(moot.folder / "unborn"))
    (project.folder / "deps").mkdir()

    def branch(name, *flags):
        return project.moot("queue", "create", name, *flags).json.get("branch")

    assert branch("a", "--agent", "scripted") == "moot/a"
    assert branch("b", "--agent", "scripted", "--no-worktree") is None
    assert branch("c", "--", project.worker) is None
    assert branch("d", "--worktree", "--", project.worker) == "moot/d"
    for name, folder in {"e": "..", "f": "../unborn", "g": "deps"}.items():
        assert branch(name, "--agent", "scripted", "--cwd", folder) is None
    assert project.moot("queue", "take", "a", code=1).error["code"] == "invalid"
