"""What a worker in a worktree is told after its Page.

A briefing is part of the prompt and is no message, because a check's output may hold secrets and
mail can be read by viewers.
"""

from collections.abc import Sequence

from ...storage.slots import Candidate
from ...storage.tasks import Task
from ..base.text import one_line, quoted
from ..mail.page_entries import without_closing_tags

_OUTPUT_CHARACTERS = 6000


def briefing_for(check: str, task: Task, rejected: Candidate | None = None) -> str:
    """Return the text that tells a worker how its work lands, and what to repair if `rejected`."""
    lines = [
        "Your current folder is a git worktree for this task alone. Edit the files there. "
        "Do not commit: moot commits your changes after you have answered and ended your turn, "
        "and your answer becomes the commit's description."
    ]
    if check:
        lines.append(
            "The change lands only if this check passes. You may run it yourself, exactly as it "
            f"is written here: {one_line(check)}"
        )
    lines.append(f'If you cannot do the task, give up: moot msg respond {task.id} --failed "WHY"')
    if rejected:
        lines += ["", *_repair_instructions(task, rejected)]
    return without_closing_tags("\n".join(lines))


def _repair_instructions(task: Task, rejected: Candidate) -> list[str]:
    lines = ["You have answered this task before, but your change has not landed."]
    if rejected.rejection == "failed":
        lines += [
            f"{rejected.detail} The worktree has your change on top of the branch. "
            "The output ended with:",
            quoted(rejected.output[-_OUTPUT_CHARACTERS:]),
        ]
        if task.work.ignored:
            ignored = _format_paths(task.work.ignored)
            lines.append(f"git ignores these files, so the check ran without them: {ignored}")
        return [*lines, "Fix the cause, and then answer again."]
    paths = _format_paths(rejected.paths)
    if rejected.rejection == "markers":
        lines.append(f"These files still have conflict markers: {paths}")
    else:
        lines.append(
            f"Other work has landed since, and conflicts with yours in: {paths}\n"
            "The worktree now has both. Between conflict markers, the branch's lines come first "
            "and yours second. A conflict in a deleted or binary file has no markers."
        )
    return [*lines, "Keep what both sides meant to do, remove the markers, and then answer again."]


def _format_paths(paths: Sequence[str]) -> str:
    return ", ".join(map(one_line, paths))
