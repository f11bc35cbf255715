"""Commands for projects."""

import os

from ...actors.base.repositories import root_of
from ...actors.base.text import counted
from ..output.render import table
from ..parser.arguments import arg, optional
from ..parser.command import command
from ..parser.context import Args, Cli


@command(
    "project init",
    optional("name", "by default, the name of the repository's folder"),
    example="moot project init shop",
)
def init(cli: Cli, args: Args) -> None:
    """Make this repository with all its worktrees, or else this folder, a project."""
    args.project = None  # It may name the project that is about to be made.
    os.environ.pop("MOOT_PROJECT", None)
    project = cli.write("project.init", root=root_of(".") or os.getcwd(), name=args.name)
    cli.out.show(project, f"{project['root']} is the project {project['name']}.")


@command("project list", example="moot project list")
def list_projects(cli: Cli, args: Args) -> None:
    """List projects."""
    result = cli.call("project.list")
    rows = [
        (p["name"] + " (here)" * (p["name"] == result["current"]), p["sessions"], p["root"])
        for p in result["projects"]
    ]
    empty = "No projects. Run `moot project init` in a repository."
    cli.out.show(result, table(("PROJECT", "SESSIONS", "FOLDER"), rows, empty))


@command("project remove", arg("name", help="its name"), example="moot project remove shop")
def remove(cli: Cli, args: Args) -> None:
    """Return a project's folder to the default project. Nothing is deleted."""
    project = cli.write("project.remove", name=args.name)
    name, sessions = project["name"], counted(project["sessions"], "session")
    kept = f"What it holds, with {sessions}, is still there as {name}::NAME."
    cli.out.show(project, f"Removed {name}. {kept} `moot project init {name}` takes it up again.")
