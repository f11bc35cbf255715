"""What kind of failure each agent's report shows. The reports are those of the pinned CLIs."""

import json
from datetime import datetime

import pytest

from moot.actors.adapters import full_adapter
from moot.actors.adapters.base.reset_times import read_reset_time
from moot.cli.runners.acp import exit_records
from moot.cli.runners.acp.agent import Refusal
from moot.cli.spawning.last_words import with_safe_last_words

LIMIT = ("usage-limit", "usage-limit")
RATE = ("provider", "rate-limit")
SERVER = ("provider", "server-error")
LOGIN = ("account", "authentication-failed")
BILLING = ("account", "billing-error")
MODEL = ("account", "unknown-model")
TOO_LONG = ("task", "its prompt is too long")
REJECTED = ("task", "its provider rejected the request")
FILTERED = ("task", "its model or a content filter refused to go on")
TURNS = ("task", "it reached its turn limit")
SPENT = ("task", "it reached the spending limit of its run")

CLAUDES_LIMIT = "You've hit your weekly limit · resets Jan 7, 11:46am (America/New_York)"
CODEXS_LIMIT = (
    "You\u2019ve hit your usage limit. Upgrade to Pro (https://chatgpt.com/explore/pro), visit "
    "https://chatgpt.com/settings/usage to purchase more credits or try again at "
)
GEMINIS_LIMIT = "You have exhausted your capacity on this model. Your quota will reset after 6h22m."
GEMINIS_TOO_LONG = "The input token count (1200000) exceeds the maximum number of tokens allowed."
SPEND_LIMIT = (
    "API Error: 400 You have reached your specified API usage limits. "
    "You will regain access on 2027-02-01 at 00:00 UTC."
)
OPENING = {
    "claude": {"type": "system", "subtype": "init"},
    "codex": {"type": "thread.started", "thread_id": "t"},
    "gemini": {"type": "init"},
}


def record_of(agent, code, stdout=(), stderr=(), *, is_json=True):
    adapter = full_adapter(agent)
    parser = adapter.output_parser(is_json=is_json)
    for line in stderr:
        parser.feed(line, is_stdout=False)
    for line in stdout:
        parser.feed(line if isinstance(line, str) else json.dumps(line), is_stdout=True)
    record = parser.outcome_record(code, adapter.command if is_json else [agent])
    return with_safe_last_words(record, {})


def kind_in(record):
    return record.get("failure", ""), record.get("provider_error") or record.get("cause", "")


def claude_says(text, model="opus", **more):
    message = {"model": model, "content": [{"type": "text", "text": text}]}
    return {"type": "assistant", "message": message, **more}


def claude_fails(text, status, name, **more):
    result = {"type": "result", "is_error": True, "num_turns": 1, "terminal_reason": "api_error"}
    result |= {"api_error_status": status, "result": text} | more
    return [claude_says(text, "<synthetic>", error=name), result]


@pytest.mark.parametrize(
    ("report", "status", "name", "kind"),
    [
        (CLAUDES_LIMIT, 429, "rate_limit", LIMIT),
        (SPEND_LIMIT, 400, "unknown", LIMIT),
        ("API Error: Request rejected (429) · Slow down", 429, "rate_limit", RATE),
        (
            "API Error: Server is temporarily limiting requests (not your usage limit)",
            429,
            "",
            RATE,
        ),
        ("API Error: 500 The prompt is too long for us today", 500, "server_error", SERVER),
        ("Failed to authenticate. API Error: 401 OAuth token has expired.", 401, "", LOGIN),
        ("Not logged in · Please run /login", None, "authentication_failed", LOGIN),
        ("Credit balance is too low", 400, "billing_error", BILLING),
        ("There's an issue with the selected model (nope).", 404, "model_not_found", MODEL),
        ("Prompt is too long · the request is ~250000 tokens", 400, "invalid_request", TOO_LONG),
        ("Request too large (max 32MB).", 413, "invalid_request", TOO_LONG),
        ("API Error: 400 Output blocked by content filtering policy", 400, "unknown", FILTERED),
        ("API Error: Opus 5.6's safeguards flagged this message", None, "", FILTERED),
        ("API Error: 400 messages.3: unexpected role", 400, "unknown", REJECTED),
    ],
)
def test_claudes_reports(report, status, name, kind):
    in_json = record_of("claude", 1, claude_fails(report, status, name))
    in_text = record_of("claude", 1, [report], is_json=False)
    assert kind_in(in_json) == kind_in(in_text) == kind
    assert in_json["last_words"] == in_text["last_words"] == report


@pytest.mark.parametrize(
    ("reason", "report", "in_text", "kind"),
    [
        ("max_turns", "Reached maximum number of turns (1)", "Reached max turns (1)", TURNS),
        ("budget_exhausted", "Reached maximum budget ($1)", "Exceeded USD budget (1)", SPENT),
    ],
)
def test_claudes_own_limits(reason, report, in_text, kind):
    result = {"type": "result", "is_error": True, "terminal_reason": reason, "errors": [report]}
    record = record_of("claude", 1, [claude_says("I will go on."), result])
    assert (kind_in(record), record["last_words"]) == (kind, report)
    assert kind_in(record_of("claude", 1, [f"Error: {in_text}"], is_json=False)) == kind


def test_claudes_turn_limit_is_also_read_from_the_subtype():
    result = {"type": "result", "is_error": True, "subtype": "error_max_turns"}
    assert kind_in(record_of("claude", 1, [claude_says("I will go on."), result])) == TURNS


def test_a_reset_after_hours_is_a_usage_limit():
    result = {
        "type": "result",
        "status": "error",
        "error": {"message": "[API Error: reset after 6h22m]"},
    }
    assert record_of("gemini", 173, [OPENING["gemini"], result])["failure"] == "usage-limit"


@pytest.mark.parametrize(
    ("status", "resets_at"), [("rejected", 1799340360), ("allowed_warning", 0)]
)
def test_claude_gives_the_time_of_a_limit_that_is_in_force(status, resets_at):
    info = {"status": status, "resetsAt": 1799340360}
    events = [{"type": "rate_limit_event", "rate_limit_info": info}, *claude_fails("No.", 429, "")]
    record = record_of("claude", 1, events)
    assert (kind_in(record), record["resets_at"]) == (LIMIT if resets_at else RATE, resets_at)


def test_a_blocked_prompt_is_not_quoted():
    report = "UserPromptSubmit operation blocked by hook:\nNot today."
    result = {"type": "result", "num_turns": 0, "result": f"{report}\n\nOriginal prompt: Private."}
    record = record_of("claude", 0, [result])
    assert (record["failure"], record["last_words"]) == ("task", report)


@pytest.mark.parametrize(
    ("report", "kind"),
    [
        (CODEXS_LIMIT + "12:46 PM.", LIMIT),
        ("exceeded retry limit, last status: 429 Too Many Requests", RATE),
        ("stream disconnected before completion: error sending request", SERVER),
        ("unexpected status 401 Unauthorized: Incorrect key, url: http://127.0.0.1:4290/v1", LOGIN),
        ("Missing environment variable: `MOCK_API_KEY`.", LOGIN),
        ("Quota exceeded. Check your plan and billing details.", BILLING),
        ("To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/.", BILLING),
        ("The model `nope` does not exist or you do not have access to it.", MODEL),
        ("Codex ran out of room in the model's context window. Start a new thread.", TOO_LONG),
        ("Invalid prompt: your prompt was flagged as potentially violating our policy.", FILTERED),
        ("stream disconnected before completion: Incomplete, reason: content_filter", FILTERED),
        ('{"error": {"type": "mock_error", "message": "Bad thing."}}', REJECTED),
    ],
)
def test_codexs_reports(report, kind):
    record = record_of("codex", 1, [{"type": "turn.failed", "error": {"message": report}}])
    assert (kind_in(record), record["last_words"]) == (kind, report)
    assert kind_in(record_of("codex", 1, [], [f"ERROR: {report}"], is_json=False)) == kind


@pytest.mark.parametrize(
    ("report", "status", "kind"),
    [
        (GEMINIS_LIMIT, 429, LIMIT),
        ("You have exhausted your daily quota on this model.", 429, LIMIT),
        ("You exceeded your quota, check your plan and billing. Please retry in 2.5s.", 429, RATE),
        ("No.", 503, SERVER),
        ("No.", 403, LOGIN),
        ("API key not valid. Please pass a valid API key.", 400, LOGIN),
        ("models/nope is not found for API version v1beta, or is not supported.", 404, MODEL),
        (GEMINIS_TOO_LONG, 400, TOO_LONG),
        ("No.", 400, REJECTED),
    ],
)
def test_geminis_reports(report, status, kind):
    result = {"type": "result", "status": "error", "error": {"message": f"[API Error: {report}]"}}
    record = record_of("gemini", 1 if status == 404 else status % 256, [result])
    assert (kind_in(record), record["last_words"]) == (kind, f"[API Error: {report}]")
    line = f"An unexpected critical error occurred: {report} (Status: {status})"
    assert kind_in(record_of("gemini", 1, [], [line], is_json=False)) == kind


def test_geminis_other_failures():
    turns = "Reached max session turns for this session."
    record = record_of(
        "gemini", 53, [{"type": "result", "status": "error", "error": {"message": turns}}]
    )
    assert (kind_in(record), record["last_words"]) == (TURNS, turns)

    no_key = "When using Gemini API, you must specify the GEMINI_API_KEY environment variable."
    record = record_of("gemini", 41, [], [no_key])
    assert (kind_in(record), record["last_words"]) == (LOGIN, no_key)

    unsafe = "The model response was blocked due to safety settings."
    error = {"type": "error", "severity": "error", "message": unsafe}
    record = record_of("gemini", 0, [error, {"type": "result", "status": "error"}])
    assert (kind_in(record), record["last_words"]) == (FILTERED, unsafe)


@pytest.mark.parametrize(
    ("code", "message", "data", "kind"),
    [
        (-32603, f"Internal error: {CLAUDES_LIMIT}", {"errorKind": "rate_limit"}, LIMIT),
        (-32603, "Internal error: On hold", {"errorKind": "account_on_hold"}, BILLING),
        (-32603, "Internal error", {"message": CODEXS_LIMIT + "12:46 PM."}, LIMIT),
        (-32603, "Internal error: Incorrect API key provided", {"errorName": "APIError"}, LOGIN),
        (-32000, "Authentication required", None, LOGIN),
        (429, GEMINIS_LIMIT, None, LIMIT),
        (400, GEMINIS_TOO_LONG, None, TOO_LONG),
        (500, "No.", None, SERVER),
    ],
)
def test_an_acp_agents_errors(code, message, data, kind):
    refusal = Refusal({"code": code, "message": message, "data": data})
    record = with_safe_last_words(exit_records.for_refused_prompt(refusal), {})
    assert kind_in(record) == kind
    assert record["last_words"] == (data or {}).get("message", message.split("error: ")[-1])
    assert bool(record["resets_at"]) == (kind == LIMIT)


@pytest.mark.parametrize("agent", OPENING)
@pytest.mark.parametrize("code", [0, 1])
def test_what_the_model_says_is_its_last_words_but_never_a_report(agent, code):
    text = f"{CLAUDES_LIMIT}. Shall I go on?"
    pieces = [{"type": "message", "role": "assistant", "content": each} for each in text]
    events = {
        "claude": [claude_says("First."), claude_says(text)],
        "codex": [{"type": "item.completed", "item": {"type": "agent_message", "text": text}}],
        "gemini": [pieces[0], {"type": "tool_use"}, *pieces],
    }
    record = record_of(agent, code, [OPENING[agent], *events[agent]], ["Reading the prompt."])
    assert record == {"last_words": f"{text}\nReading the prompt." if code else text}
    assert record_of(agent, 0, [text], is_json=False) == {"last_words": text}


@pytest.mark.parametrize("agent", OPENING)
@pytest.mark.parametrize(
    ("code", "stderr", "is_certain"),
    [
        (127, ["/usr/bin/env: 'node': No such file or directory"], True),
        (1, ["Unknown argument: nope", *["  --flag  Help."] * 50], True),
        (
            1,
            ["\x1b[31mError: Cannot find module 'x'\x1b[0m", *["  at f (a.js:1)"] * 9, "v20"],
            False,
        ),
    ],
)
def test_an_agent_that_dies_before_its_conversation_is_broken(agent, code, stderr, is_certain):
    record = record_of(agent, code, [], stderr)
    assert record["failure"] == "workers"
    assert record["last_words"].splitlines()[0] in stderr[0]
    assert ("failure" in record_of(agent, code, [], stderr, is_json=False)) == is_certain
    assert record_of(agent, code, [OPENING[agent]], stderr) == {"last_words": record["last_words"]}


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (CLAUDES_LIMIT, "2027-01-07 11:46:59-05:00"),
        ("resets 3pm (Europe/Paris)", "2026-12-31 15:00:59+01:00"),
        ("resets 12am (UTC)", "2026-12-31 00:00:59Z"),
        ("weekly limit, resets Jan 5", "2027-01-05 00:00:59+09:00"),
        (SPEND_LIMIT, "2027-02-01 00:00:59Z"),
        (CODEXS_LIMIT + "Jan 7th, 2027 12:46 PM.", "2027-01-07 12:46:59+09:00"),
        (CODEXS_LIMIT + "5:00 AM.", "2026-12-31 05:00:59+09:00"),
        (CODEXS_LIMIT + "4:59 AM.", "2026-12-31 04:59:59+09:00"),  # which has only just passed
        ("or try again in 2 days 3 hours 5 minutes.", "2027-01-01 23:05:00Z"),
        (GEMINIS_LIMIT, "2026-12-31 02:22:00Z"),
        ("You have hit your limit. Try again later.", "1970-01-01 00:00:00Z"),
        ("resets Feb 31, 3pm (No/Where)", "1970-01-01 00:00:00Z"),
    ],
)
def test_reset_times(report, expected):
    now = datetime.fromisoformat("2026-12-30 20:00:00Z").timestamp()
    assert (
        read_reset_time(report, now, "Asia/Tokyo") == datetime.fromisoformat(expected).timestamp()
    )


def test_last_words_are_short_and_have_no_secrets():
    variables = {"MY_API_KEY": "correct-horse", "USER": "somebody", "MAX_TOKENS": "5"}
    text = "\x1b[1msomebody\0 5 correct-horse sk-ant-12345678 https://me:pw@host \ud800"
    words = with_safe_last_words({"last_words": text}, variables)["last_words"]
    assert words == "somebody 5 [hidden] [hidden] https://[hidden]@host"

    long = with_safe_last_words({"last_words": f"A {'correct-horse' * 99} Z?"}, variables)
    assert len(long["last_words"]) <= 500
    assert set(long["last_words"]) == set("A [hidden] … Z?")
