"""A sample of conflict markers lands, and what a real conflict has left does not."""

import pytest

from tests.support.waiting import eventually

SAMPLE = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> topic"
WRITE_A_SAMPLE = f"echo '{SAMPLE}'"
GIT = "git -c user.name=Agent -c user.email=agent@example.com"


def conflict_with_another_task(project, first_run, repair):
    project.add("a", "wait_for b-started; echo a >> list")
    start = f"signal b-started; wait_for go; echo b >> list; {first_run}"
    project.add("b", f"if [ $RUN = 1 ]; then {start}; else {repair}; fi")
    eventually(project.landed)
    project.signal("go")
    return project.settle()[1]


def test_samples_land_in_a_new_file_and_in_an_old_one(project):
    project.create(check="")
    project.do(f"{WRITE_A_SAMPLE} | tee sample.py >> README")
    assert project.git("show", "moot/night:sample.py") == SAMPLE
    assert project.git("show", "moot/night:README") == f"A shop\n{SAMPLE}"
    assert len(project.runs("a")) == 1


@pytest.mark.slow
def test_a_sample_lands_in_the_very_file_whose_conflict_was_resolved(project):
    project.create(check="")
    resolve = f"{{ echo one; echo a; echo b; {WRITE_A_SAMPLE}; }} > list"
    conflict_with_another_task(project, f"{WRITE_A_SAMPLE} >> list", resolve)
    assert project.git("show", "moot/night:list") == f"one\na\nb\n{SAMPLE}"


@pytest.mark.slow
def test_a_conflicts_markers_do_not_land_at_another_size_or_in_another_file(project):
    project.commit({".gitattributes": "list conflict-marker-size=20\n"})
    project.create("--attempts", "1", check="")
    task = conflict_with_another_task(project, ":", "[ $RUN = 2 ] && mv list moved || exit 1")
    assert (task.state, project.landed()) == ("failed", ["Task a"])
    assert "still have conflict markers: moved" in project.prompt("b", 3)


@pytest.mark.parametrize(
    "conflict",
    [
        f"{GIT} merge $theirs; {GIT} commit -qam Merge",
        "git show $theirs | git apply --3way; git add list",
    ],
)
@pytest.mark.slow
def test_the_markers_of_a_workers_own_git_do_not_land_however_often_it_answers(project, conflict):
    project.create("--attempts", "1", check="")
    task = project.do(
        f"""[ $RUN != 3 ] || exit 1
        if [ $RUN = 1 ]; then
            echo theirs > list; {GIT} commit -qam Theirs; theirs=$(git rev-parse HEAD)
            git checkout -q HEAD^; echo ours > list; {GIT} commit -qam Ours; {conflict}
        fi"""
    )
    assert (task.state, project.landed()) == ("failed", [])
    assert "still have conflict markers: list" in project.prompt("a", 3)
