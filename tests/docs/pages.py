"""Reads the manual as data: its pages, sections, code blocks and tables."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def prose(text):
    return _FENCE.sub("", text)


def blocks(text, language):
    return [code for found, code in _FENCE.findall(text) if found == language]


def sections(text):
    """Each second-level heading, with all that stands under it."""
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def rows(text):
    """The cells of every table in `text`, without the tables' heads."""
    tables = re.findall(r"(?:^\|.*\n)+", prose(text), re.M)
    lines = [line for table in tables for line in table.splitlines()[2:]]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def spans(text):
    """Everything that stands between backticks."""
    return re.findall(r"`([^`]+)`", prose(text))
