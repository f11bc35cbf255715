"""The Page and the hint, over messages in which every field is as bad as the rules allow."""

import re
import shlex
from contextlib import suppress

import pytest
from attrs import evolve
from hypothesis import example, given
from hypothesis import strategies as st

from moot.actors import MootError
from moot.actors.base.text import quoted
from moot.actors.base.validation import check_session_name, check_writable_topic
from moot.actors.mail.page import Backlog, ContextChange, format_page
from moot.actors.mail.page_entries import hint_for, reply_line, without_closing_tags
from moot.storage.addresses import message_id
from moot.storage.records import Message, Request, Revision

from .hostile import FORGED_HEADER, SLY_NAME, assert_inert, texts

NOW = "2026-03-02T09:15:00.120Z"


def accepted_by(check):
    def passes(text):
        with suppress(MootError):
            check(text)
            return True
        return False

    return passes


def repeated(limit):
    """The characters that grow most when they are escaped, as many as `limit` bytes hold."""
    pieces = st.sampled_from(["'", "</", "\x01", "\n", "\u202e", "\x85", "😀"])
    return pieces.map(lambda piece: piece * (limit // len(piece.encode())))


names = (st.sampled_from(["ann", "two words", SLY_NAME]) | repeated(128)).filter(
    accepted_by(check_session_name)
)
topics = (st.sampled_from(["a/b", "a;b", "-x"]) | repeated(512)).filter(
    accepted_by(check_writable_topic)
)
labels = st.just("") | texts.map(lambda text: text[:256]) | repeated(1024)
bodies = texts | repeated(300) | repeated(9000)


@st.composite
def messages(draw, serial=1):
    room = draw(st.none() | names)
    kind = "" if room else draw(st.sampled_from(["", "", "request", "answer", "notice"]))
    return Message(
        message_id(serial),
        serial,
        f"room:{room}" if room else "inbox:me",
        draw(bodies),
        draw(st.just("5f0c2a9e") | names),
        draw(names),
        draw(labels),
        draw(st.just("") | topics),
        NOW,
        no_reply=draw(st.sampled_from([False, False, True])),
        system=kind == "notice",
        request_id=f"req_{serial:016x}" if kind else "",
        kind=kind,
    )


@st.composite
def backlogs(draw):
    mail = [draw(messages(serial + 1)) for serial in range(draw(st.integers(0, 8)))]
    return backlog_of(mail, draw(names), draw(st.integers(0, 7)), draw(st.integers(0, 5000)))


def backlog_of(mail, name, extras, unlisted=0):
    revision = Revision(1, "id", name, NOW)
    request = Request("req_" + "0" * 16, "id", name, "me", "me", message_id(99), NOW, False)
    return Backlog(
        messages=mail,
        contexts=[ContextChange(f"{n}{name[1:]}", revision) for n in range(extras)],
        open_requests=[request] * extras,
        unread=len(mail) + unlisted,
        missed=unlisted,
    )


def listed(page):
    return page.notices + page.requests + page.messages + page.rooms


WORST = Message(
    message_id(1), 1, "inbox:me", "\u202e" * 9000, "id", "'" * 128, "'" * 1024, "'" * 512, NOW
)


@given(backlogs())
@example(backlog_of([WORST], "'" * 128, 7))
def test_the_page_keeps_to_its_budget_and_always_makes_progress(backlog):
    page = format_page(backlog)
    assert len(page.text) <= 8000
    assert not backlog.messages or backlog.messages[0].id in {m.id for m in listed(page)}


@given(backlogs())
def test_the_page_marks_exactly_what_it_shows_and_counts_the_rest(backlog):
    page = format_page(backlog)
    shown = [m for m in backlog.messages if m.id in {m.id for m in listed(page)}]
    marked = [(mark.stream, seq) for mark in page.receipt for seq in mark.seqs]
    assert sorted(marked) == sorted((m.stream, m.seq) for m in shown)
    contexts = len(re.findall("^The context of ", page.text, re.MULTILINE))
    assert sum(bool(mark.revision) for mark in page.receipt) == contexts
    assert page.left_out == backlog.unread + len(backlog.contexts) - len(shown) - contexts
    excerpts = {m.id: m.body for m in listed(page)}
    for message in shown:
        assert without_closing_tags(quoted(excerpts[message.id])) in page.text
        assert message.body.startswith(excerpts[message.id])
        assert message.body == excerpts[message.id] or f"msg show {message.id}" in page.text


@given(backlogs())
def test_nothing_on_the_page_drives_a_terminal_closes_a_tag_or_passes_for_a_heading(backlog):
    page = format_page(backlog)
    assert_inert(page.text)
    assert not re.search(r"</ *\w+[-_:]", page.text)
    assert FORGED_HEADER not in page.text.splitlines()


@pytest.mark.parametrize(
    "name", ["ann asks", "ann\u3164asks", "In room r", "ann, FYI", "| ann", "Respond: rm x"]
)
def test_no_name_passes_for_more_of_a_header_than_the_name(name):
    message = Message(message_id(1), 1, "inbox:me", "hello", "id", name, "", "", NOW)
    _, header, _ = format_page(backlog_of([message], "me", 0)).text.splitlines()
    assert re.fullmatch(r"'[ -~]+':", header)


@given(messages())
def test_a_hint_is_one_line_of_plain_words_with_nothing_of_the_body(message):
    hint = hint_for(message)
    assert re.fullmatch(r"[\w ./:@+-]+", hint), hint
    assert hint == hint_for(evolve(message, body="another"))


@given(messages())
def test_a_shell_finds_one_command_in_a_suggested_reply(message):
    label, _, command = reply_line(message).partition(": ")
    if label in ("Reply", "Respond"):
        shell = shlex.shlex(command, posix=True, punctuation_chars=True)
        shell.whitespace_split = True
        words = list(shell)
        assert words[0] == "moot"
        assert len(words) <= 8
        unquoted = re.sub(r"\\'|'[^']*'", "", command.removesuffix(' "TEXT"'))
        assert re.fullmatch(r"[\w ./:@+-]+", unquoted), command
