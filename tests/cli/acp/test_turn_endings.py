"""What each way of ending a turn means for the session and its mail."""

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def test_a_turn_with_no_reply_keeps_its_mail_and_its_primer(moot, worker):
    worker.start("do-think")
    eventually(lambda: "no whole reply" in worker.operator.session("w").cause)
    assert worker.operator.session("w").unread == 1
    (moot.folder / "go").touch()
    eventually(lambda: worker.operator.session("w").unread == 0)
    assert all(word in worker.prompts[-1] for word in ("moot carries", "do-think"))
    assert "A hook said no." in moot("session", "logs", "w").out


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("max_tokens", "limit of tokens"),
        ("max_turn_requests", "turn limit"),
        ("refusal", "refused"),
        ("whim", "does not know"),
    ],
)
def test_a_turn_that_is_cut_short_is_a_failure(worker, reason, cause):
    worker.start(f"do-{reason}")
    session = worker.until("ended")
    assert (session.reason, session.unread, cause in session.cause) == ("exited", 1, True)


@pytest.mark.parametrize("is_interrupted", [True, False])
def test_mail_fetched_in_a_turn_is_read_only_if_the_turn_ends_well(moot, worker, is_interrupted):
    if not is_interrupted:
        (moot.folder / "go").touch()
    worker.start("do-page")
    eventually(lambda: worker.prompts)
    worker.operator.send("w", "in-mid-turn")
    eventually((moot.folder / "paged").exists)
    if is_interrupted:
        worker.operator.interrupt("w", "do-nothing")
    assert worker.until("awaiting", runs=1 + is_interrupted).unread == 0
    assert ["in-mid-turn" in prompt for prompt in worker.prompts[1:]] == [True] * is_interrupted
