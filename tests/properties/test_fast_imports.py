"""The CLI's quick `dumps` and `loads` do what those of `json` do."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.actors.base.fast_imports import json as fast_json

_TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=8,
)
_EDGES = st.sampled_from(["", " ", "\n", "\ufeff", "\x0c", "x", "]", '"', "\0"])


def outcome(function, *args, **options):
    try:
        return repr(function(*args, **options))
    except (TypeError, ValueError) as error:
        return type(error), str(error)


@given(_VALUES | st.just([b"bytes"]), st.booleans(), st.booleans())
def test_it_writes_the_same(value, ensure_ascii, allow_nan):
    options = {"ensure_ascii": ensure_ascii, "allow_nan": allow_nan}
    for more in ({}, {"separators": (",", ":")}):
        ours, theirs = (outcome(m.dumps, value, **options, **more) for m in (fast_json, json))
        assert ours == theirs


@given(_VALUES, _EDGES, _EDGES, st.integers(0, 2))
def test_it_reads_the_same(value, before, after, cut):
    whole = json.dumps(value, ensure_ascii=False)
    text = before + whole[: len(whole) - cut] + after
    for data in (text, text.encode(errors="surrogatepass")):
        assert outcome(fast_json.loads, data) == outcome(json.loads, data)


@pytest.mark.parametrize("text", ['{"a": ', '{"a" 1}', '"open'])
def test_it_names_a_flaw_though_json_has_not_been_imported(text):
    program = "import sys; from moot.actors.base.fast_imports import json; json.loads(sys.argv[1])"
    failed = subprocess.run([sys.executable, "-c", program, text], capture_output=True, text=True)
    assert "JSONDecodeError" in failed.stderr.splitlines()[-1]
