"""Durations, topics and mentions, each against a second statement of its rule."""

import unicodedata
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.actors import MootError
from moot.actors.base.units import parse_duration
from moot.actors.base.validation import check_topic, check_writable_topic
from moot.actors.streams.room_audience import MentionIndex
from moot.storage.records import Session

from .hostile import characters, controls_in, texts

MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
numbers = st.from_regex(r"[0-9]{1,6}(\.[0-9]{1,3})?", fullmatch=True)
parts = st.lists(st.tuples(numbers, st.sampled_from(list(MILLISECONDS))), min_size=1, max_size=5)


def written(parts):
    return "".join(number + unit for number, unit in parts)


@given(parts)
def test_a_duration_is_the_sum_of_its_parts(parts):
    exact = sum(Fraction(number) * MILLISECONDS[unit] for number, unit in parts) / 1000
    assert parse_duration(written(parts)) == pytest.approx(float(exact))


@given(numbers.filter(float))
def test_a_bare_number_is_seconds_only_on_a_flag(number):
    assert parse_duration(number, bare_seconds=True) == float(number)
    with pytest.raises(MootError, match="500ms"):
        parse_duration(number)


@given(parts, st.sampled_from("-+ \n_,e\u0663\uff11"), st.integers(0, 50))
def test_a_stray_character_anywhere_in_a_duration_is_refused(parts, stray, at):
    text = written(parts)
    with pytest.raises(MootError, match="not a duration"):
        parse_duration(text[:at] + stray + text[at:], bare_seconds=True)


@given(st.text("0123456789.msdhinfae-") | st.sampled_from(["9" * 400 + "d", "1s" * 10**6]))
def test_no_text_gives_a_negative_or_endless_duration(text):
    with suppress(MootError):
        assert 0 <= parse_duration(text, bare_seconds=True) < 1e18


segments = st.text(st.characters(categories=["L", "N"], include_characters="-_.:@"), min_size=1)
topics = st.lists(segments.map(lambda s: s[:20]), min_size=1, max_size=5).map("/".join)
flaws = st.sampled_from(["//", "<id>", "{run}", "$RUN", "${RUN}", "$(id)"]) | st.characters(
    categories=["Z", "Cc"]
)


@given(topics)
def test_a_path_of_words_in_any_script_is_a_topic(topic):
    check_topic(topic)


@given(topics, flaws, st.integers(0, 100))
def test_a_flaw_anywhere_in_a_topic_is_refused(topic, flaw, at):
    with pytest.raises(MootError, match=r"segment|placeholder|white space"):
        check_topic(topic[:at] + flaw + topic[at:])


@given(st.sampled_from(["inbox:", "room:", "_system."]), topics)
def test_no_reserved_stream_can_be_published_to(prefix, rest):
    with pytest.raises(MootError, match="reserved"):
        check_writable_topic(prefix + rest)


@given(texts | st.text(characters))
def test_a_topic_that_is_accepted_can_be_printed_as_it_is(topic):
    with suppress(MootError):
        check_topic(topic)
        assert not controls_in(topic)
        assert not any(c.isspace() or unicodedata.category(c) == "Cf" for c in topic)
        assert all(topic.split("/"))


LABELS = ["api", "api-tests", "api.v2", "Api Lead", "straße", "c++", "x", "日本", "(ops)"]
FLEET = [
    Session(f"{n:02}c0ffee-5f0c", f"s{n}", label, "external", "", 0)
    for n, label in enumerate(LABELS)
]
INDEX = MentionIndex(FLEET)


@st.composite
def mentions(draw):
    """A session, and one of the ways to write it."""
    session = draw(st.sampled_from(FLEET))
    prefix = session.id[: draw(st.integers(6, len(session.id)))].rstrip("-")
    label = draw(st.sampled_from([session.name, session.title, prefix]))
    return session, "@" + draw(st.sampled_from([str, str.upper, str.swapcase]))(label)


def mentioned(body):
    return set().union(*INDEX.find(body).values())


@given(st.lists(st.tuples(mentions(), st.sampled_from([" ", ", ", ". ", "\n", "'s ", ")", "?"]))))
def test_a_post_mentions_exactly_those_whom_it_names(pieces):
    body = "".join(f"{text}{ending} see " for (_, text), ending in pieces)
    assert mentioned(body) == {session.id for (session, _), _ in pieces}


@given(mentions(), st.sampled_from(["me{}", "me_{}", "{}z", "{}-z", "{}_z", "{}.org"]))
def test_part_of_a_word_or_an_address_is_no_mention(mention, template):
    session, text = mention
    assert session.id not in mentioned(template.format(text))


@given(st.sampled_from(FLEET), st.integers(1, 5))
def test_fewer_than_six_characters_of_an_id_mention_nobody(session, length):
    assert not mentioned("@" + session.id[:length])


@given(st.lists(texts | st.sampled_from(["@", *LABELS, "İ", "ß"])).map("".join))
def test_whatever_is_reported_as_a_mention_is_in_the_post(body):
    for mention in INDEX.find(body):
        assert f"@{mention}" in body.casefold()
