"""Stores a database of the newest format, before its release. It never replaces a stored one."""

import tempfile
from pathlib import Path

import trio
from trio.testing import MockClock

from .stored import store_current_format

with tempfile.TemporaryDirectory() as scratch:
    trio.run(store_current_format, Path(scratch), clock=MockClock(autojump_threshold=0))
