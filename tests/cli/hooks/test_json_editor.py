"""Edits of JSON text, on documents that are laid out in any way."""

import json

from hypothesis import given
from hypothesis import strategies as st

from moot.cli.hooks.json_editor import JsonText

GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", "\n\n  ", ' // "a", ]\n', "/* , */", "\n// \n  "])
ITEMS = st.sampled_from(["1.0", '"//"', r'"\""', "[]", '{"a": [1, 2]}'])


@st.composite
def lists(draw):
    items = [draw(GAPS) + item + draw(GAPS) for item in draw(st.lists(ITEMS, max_size=3))]
    return f"{draw(GAPS)}[{','.join(items) or draw(GAPS)}]{draw(GAPS)}"


@given(lists())
def test_removing_what_was_appended_gives_back_the_text(text):
    document = JsonText(text, allows_comments=True)
    before = document.value
    for value in ({"b": [True]}, "c"):
        document.append((), value)
    assert document.value == [*before, {"b": [True]}, "c"]
    for index in (len(before) + 1, len(before)):
        document.remove((index,))
    assert document.text == text


@given(lists(), st.integers(0, 2))
def test_removing_any_item_leaves_the_others_and_the_comments(text, index):
    document = JsonText(text, allows_comments=True)
    expected = list(document.value)
    if index < len(expected):
        del expected[index]
        document.remove((index,))
    assert json.dumps(document.value) == json.dumps(expected)
    assert [document.text.count(mark) for mark in ("// ", "/*")] == [
        text.count(mark) for mark in ("// ", "/*")
    ]
