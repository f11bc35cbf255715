"""The entry point of the `moot` command."""

import gc
import os
import sys


def main() -> None:
    """Run the hook or command in `sys.argv` and exit, first restarting in UTF-8 mode if needed."""
    if sys.getfilesystemencoding() != "utf-8":
        # Names, paths and commands pass between moot's processes, so all must encode them alike.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # Importing makes no garbage, so collecting would only waste time.
    argv = sys.argv[1:]
    if argv[:1] == ["hook"] and not {"-h", "--help"} & {*argv}:
        # An agent waits for its hooks, so they skip the imports that only commands need.
        from .hooks import main

        _resume_collecting()
        main.main(argv[1:])
    from .dispatch import run

    _resume_collecting()
    # All output has been flushed, and taking the interpreter apart would add a tenth to the time.
    os._exit(run(argv))


def _resume_collecting() -> None:
    gc.freeze()
    gc.enable()
