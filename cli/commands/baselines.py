"""Reports a coding queue's baseline: the run of its set-up and check before any task."""

import time

from ...actors.base.text import counted, one_line, quoted, shell_word
from ..output.printer import Json
from ..output.queues import format_base, format_landing
from ..parser.context import Cli

_STEPS = {"opening": "Opening the repository", "setup": "Preparing", "check": "Checking"}
_PROGRESS_SECONDS = 0.5


def wait_for_the_baseline(cli: Cli, queue: Json) -> Json:
    """Show progress until the baseline has finished, and return the queue as it is then."""
    began, announced, why_stuck = time.monotonic(), "", ""
    try:
        while (step := queue.get("baseline", {}).get("state")) in _STEPS and not why_stuck:
            doing = f"{_STEPS[step]} {format_base(queue)}" if step != "opening" else _STEPS[step]
            if cli.out.is_watched:
                cli.out.progress(f"{doing}… {time.monotonic() - began:.0f} s")
            elif step != announced:
                cli.out.note(f"{doing}…", step=step)
            announced = step
            result = cli.call("queue.wait", name=cli.args.name, timeout=_PROGRESS_SECONDS)
            # The queue loses its baseline if its host finds no repository.
            queue = queue | result["queue"] if "baseline" in result["queue"] else result["queue"]
            why_stuck = result.get("detail", "")
    finally:
        if cli.out.is_watched:
            cli.out.progress("")
    if step in _STEPS:
        cli.out.note(f"The queue tries its check later. {why_stuck}")
    return queue


def baseline_has_failed(queue: Json) -> bool:
    return queue.get("baseline", {}).get("state") == "failed"


def describe_baseline(queue: Json) -> list[str]:
    """Return the lines that a person should read before they leave the queue alone."""
    baseline, lines = queue["baseline"], [format_landing(queue)]
    if count := baseline.get("uncommitted"):
        lines.append(f"Workers will not see your {counted(count, 'uncommitted change')}.")
    lines += [one_line(baseline["detail"])] if "detail" in baseline else []
    if baseline_has_failed(queue):
        lines += [quoted(baseline["output"])] if "output" in baseline else []
        lines += [
            "That was before any task, in a worktree, which has none of your ignored files.",
            "The queue is paused. Mend the cause and repeat `queue create`, perhaps with another "
            "--setup, --check or --check-timeout.",
            f"Or go on all the same: moot queue resume {shell_word(queue['name'])}",
        ]
    return lines
