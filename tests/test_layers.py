import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from moot.actors.adapters import AGENT_NAMES
from tests.support.source import ROOT, imported_by

LAYERS = ["storage", "actors", "gateway", "cli"]
# From the bottom up.
FOLDERS = """
    storage/sqlite storage/postgres storage
    actors/base actors/adapters actors/config actors/kernel actors/writer actors/streams
    actors/supervisor actors/sessions actors/mail actors/wakes actors/hosts actors/queues
    actors/attention actors/api actors/api/methods actors/handles actors/runtime actors
    gateway/protocol gateway/client gateway/access gateway/web gateway/server gateway
    cli/output cli/spawning cli/daemon cli/hooks cli/worktrees cli/parser
    cli/runners/acp cli/runners/terminal cli/runners cli/host
    cli/doctor cli/mcp cli/browser cli/commands cli
""".split()  # noqa: SIM905
ADAPTERS = Path("actors/adapters")


def rank_of(folder):
    """The position of a folder in the table. An adapter's own folder needs no entry there."""
    return FOLDERS.index(str(ADAPTERS if folder.is_relative_to(ADAPTERS) else folder))


@cache
def folder_of(module):
    """The folder that holds a module, or the name imported from one."""
    path = ROOT.joinpath(*module.split(".")[1:])
    return next(place for place in (path, *path.parents) if place.is_dir()).relative_to(ROOT)


@cache
def imports():
    """Each source file with each module that it imports, at any depth and for any purpose."""
    paths = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    return [(path.relative_to(ROOT), module) for path in paths for module in imported_by(path)]


def test_the_table_has_every_folder():
    assert {rank_of(path.parent) for path, _ in imports()} == set(range(len(FOLDERS)))


def test_a_folder_imports_only_from_those_beneath_it():
    upwards = [
        (str(path), module)
        for path, module in imports()
        if module.startswith("moot.")
        and rank_of(folder_of(module)) > rank_of(path.parent)
        and {path.parts[0], folder_of(module).parts[0]} != {"storage"}  # engines share its types
    ]
    assert upwards == []


def test_no_files_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for path, module in imports():
        parts = module.split(".")[1:] if module.startswith("moot.") else []
        files = (Path(*parts[:length]).with_suffix(".py") for length in range(1, len(parts) + 1))
        graph[path] |= {file for file in files if (ROOT / file).exists()}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(graph)  # a circle raises


def test_only_storage_knows_sqlite():
    assert {path.parts[0] for path, module in imports() if module.startswith("apsw")} == {"storage"}


def test_only_its_own_folder_knows_psycopg():
    folders = {str(path.parent) for path, module in imports() if module.startswith("psycopg")}
    assert folders == {"storage/postgres"}


def agents_named_in_code(source):
    """Each line on which an agent's name is part of the logic, and not of a text for people."""
    an_agent = re.compile("|".join(AGENT_NAMES), re.IGNORECASE)
    for node in ast.walk(ast.parse(source)):
        # A field with a plain string is a name or a literal. A text for people has a space in it.
        words = [value for _, value in ast.iter_fields(node) if isinstance(value, str)]
        words = [word for word in words if " " not in word]
        if isinstance(node, ast.Compare | ast.MatchValue):
            words.append(ast.unparse(node))
        if any(map(an_agent.search, words)):
            yield node.lineno


def test_no_code_outside_the_adapters_tells_one_agent_from_another():
    sources = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    named = [
        f"{path.relative_to(ROOT)}:{line}"
        for path in sources
        if not path.is_relative_to(ROOT / ADAPTERS)
        for line in agents_named_in_code(path.read_text())
    ]
    assert named == []


def test_the_web_app_names_an_agent_only_in_an_example_of_a_command():
    scripts = (ROOT / "gateway/web/static").rglob("*.js")
    code = [re.sub(r'"moot [^"]*"', "", path.read_text()) for path in scripts]
    assert code
    assert re.findall("(?i)" + "|".join(AGENT_NAMES), "".join(code)) == []


@pytest.mark.parametrize(
    "source",
    [
        'if title == "Claude Code": pass',
        'LIMITS = {"codex": 9}',
        'os.environ.get("GEMINI_CLI")',
        "from .adapters.codex import ADAPTER",
        "def wake_opencode(): pass",
    ],
)
def test_each_way_to_tell_agents_apart_is_found(source):
    assert list(agents_named_in_code(source))


def test_only_one_file_changes_a_stored_session():
    sources = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    writes = re.compile(r"store\.sessions\.(save|add|remove)\(")
    owners = [str(path.relative_to(ROOT)) for path in sources if writes.search(path.read_text())]
    assert owners == ["actors/sessions/state_changes.py"]


def test_no_command_needs_more_than_the_standard_library_to_load():
    program = """
import sys
before = set(sys.modules)
from moot.cli.commands import catalogue
from moot.cli import main
catalogue.all_commands()
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(loaded - sys.stdlib_module_names))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['moot']\n"
