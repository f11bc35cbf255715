import pytest

from .checker import Answer, Asked, Beat, Outcome, Work, check_work

TASK, QUESTION = Asked("req_1", "a task"), Asked("req_2", "a question")
LOST, SECOND = Beat("night-1", "req_1", "lost"), Beat("night-2", "req_1", "second")
DONE = Answer("req_1", "second")
HEARD = [Outcome("req_1", None, "unreachable"), Outcome("req_1", "second", None)]
TOLD = Outcome("req_2", None, "exited")
EARLY, LATE = Beat("resident", "req_2", "early"), Beat("resident", "req_3", "late")


def verdict(**changes):
    true = {
        "asked": [TASK, QUESTION],
        "answered": [DONE],
        "outcomes": [*HEARD, TOLD],
        "stored_tasks": [TASK],
        "stored_requests": [QUESTION],
        "stored_answers": [DONE],
        "beats": [LOST, EARLY, LOST, SECOND, EARLY, LATE, SECOND],
    }
    return {fault.kind for fault in check_work(Work(**true | changes))}


def test_the_checker_passes_a_true_history():
    assert verdict() == set()


def test_a_run_may_die_before_it_hears_that_its_answer_is_stored():
    assert verdict(answered=[]) == set()


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("loss", {"stored_tasks": []}),
        ("loss", {"stored_requests": [QUESTION._replace(id="req_9")]}),
        ("loss", {"answered": [DONE, Answer("req_1", "lost")]}),
        ("loss", {"outcomes": [*HEARD, Outcome("req_2", "early", None)]}),
        ("loss", {"answered": [], "stored_answers": [], "outcomes": [HEARD[0], TOLD]}),
        ("double", {"stored_requests": [QUESTION, QUESTION._replace(id="req_9")]}),
        ("double", {"stored_answers": [DONE, DONE]}),
        ("invention", {"stored_requests": [QUESTION, Asked("req_9", "who asked this?")]}),
        ("hang", {"outcomes": HEARD}),
        ("hang", {"outcomes": [*HEARD, Outcome("req_2", None, None)]}),
        ("two runs", {"beats": [SECOND, EARLY, LATE, EARLY]}),
        ("two runs", {"beats": [LOST, SECOND, LOST, SECOND]}),
        ("two runs", {"beats": [SECOND, LOST]}),
        ("two runs", {"beats": []}),
    ],
)
def test_the_checker_finds_each_kind_of_fault(kind, changes):
    assert verdict(**changes) == {kind}
