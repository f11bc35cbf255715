"""A run that exits 0 has read its mail only if nothing shows that its model never got it."""

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

GEMINI_AS_JSON = '{\n  "response": "%s",\n  "stats": {\n    "models": {%s},\n  }\n}'


def after_a_run(moot):
    """Return the session once it rests again, or has ended because its prompt was blocked."""
    operator = moot.client()
    eventually(lambda: operator.session("worker").runs)
    return eventually(lambda: (now := operator.session("worker")).state != "working" and now)


@pytest.mark.parametrize(
    ("flags", "script", "unread"),
    [
        ("", "echo '[WARNING] Agent execution blocked: no' >&2", 1),
        ("", "echo 'Agent execution stopped: no' >&2", 1),
        ("", "echo Done.; echo 'Agent execution stopped: at the end' >&2", 0),
        ("", ": its output goes to a file", 0),
        ("-o json", f"echo '{GEMINI_AS_JSON % ('', '')}'", 1),
        ("-o json", f"echo '{GEMINI_AS_JSON % ('Done.', '...')}'", 0),
        ("-o stream-json", """echo '{"type": "result", "status": "success"}'""", 1),
    ],
)
def test_each_form_of_output_is_understood(moot, flags, script, unread):
    gemini = moot.script("gemini", script)
    moot("session", "new", "worker", "--prompt", "Go.", "--", gemini, *flags.split())
    assert after_a_run(moot).unread == unread


def test_a_plain_command_need_not_read_its_standard_input(moot):
    moot("session", "new", "worker", "--prompt", "Go.", "--", "sh", "-c", "cat $MOOT_PROMPT_FILE")
    session = after_a_run(moot)
    assert (session.unread, session.runs) == (0, 1)
