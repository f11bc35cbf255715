"""A Python that was built without ncurses has no `curses`."""

import os
import sys

from moot.cli.runners.terminal import tmux


def test_attaching_takes_a_common_terminal(monkeypatch):
    started = []
    monkeypatch.setitem(sys.modules, "curses", None)
    monkeypatch.setenv("TERM", "exotic")
    monkeypatch.setattr(os, "execve", lambda _program, _words, env: started.append(env["TERM"]))
    tmux.attach(tmux.TmuxServer(program="tmux", socket="socket"))
    assert started == ["xterm-256color"]
