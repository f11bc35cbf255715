"""The manual says what the code does."""

import json
import re
import shlex
import tomllib
from typing import get_args

import attrs
import pytest

from moot.actors.base import backoff
from moot.actors.config.profiles import Profile
from moot.actors.config.settings import Config, load_config
from moot.actors.mail.delivery_paths import Path
from moot.actors.sessions.lifecycle import TRANSITIONS
from moot.actors.supervisor.blockers import ACCURATE, REASONS
from moot.cli.commands.catalogue import all_commands, find_command
from moot.cli.output.exits import exit_code_for
from moot.storage.errors import MootError
from moot.storage.records import State

from . import reference
from .pages import DOCS, ROOT, blocks, page, prose, rows, sections, spans

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FLAG = re.compile(r"(?<![\w-])--?[a-zA-Z][\w-]*")


def table(name, heading):
    return rows(sections(page(name))[heading])


def test_the_generated_files_are_current():
    files = reference.generated_files()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "Run: python -m tests.docs.reference"


def flags_of(command):
    shown = [argument.names for argument in command.arguments if argument.help]
    return {name for names in shown for name in names if name[0] == "-"} - {
        "--json",
        "--brief",
        "--as",
        "--project",
    }


def test_the_cli_page_has_every_command_with_exactly_its_flags():
    documented = {}
    for heading, text in sections(page("cli.md")).items():
        for row in rows(text) if "| Command |" in text else ():
            command, _, _ = find_command(spans(row[0])[0].split())
            assert command, f"{heading}: {row[0]}"
            documented[command.name] = set(FLAG.findall(f"{row[0]} {row[2]}"))
    assert documented == {name: flags_of(command) for name, command in all_commands().items()}


def test_the_cli_page_has_every_error_code_with_its_exit_code():
    raised = {
        code
        for folder in ("storage", "actors", "gateway", "cli")
        for path in (ROOT / folder).rglob("*.py")
        for code in re.findall(r'(?:Moot|Storage)Error\(\s*"([a-z-]+)",', path.read_text("utf-8"))
    }
    listed = {
        code: int(exit)
        for codes, exit, _ in table("cli.md", "Error codes")
        for code in spans(codes)
    }
    assert raised - listed.keys() == set()
    assert listed == {code: exit_code_for(MootError(code, "")) for code in listed}


def test_every_command_on_the_migration_page_is_accepted():
    commands = [span for span in spans(page("migrating.md")) if re.match(r"moot .*[A-Z]", span)]
    assert commands
    for line in commands:
        command, _, arguments = find_command(shlex.split(line)[1:])
        command.parse(arguments)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_plain_command_in_an_example_is_accepted(path):
    script = "".join(blocks(path.read_text("utf-8"), "sh"))
    for line in re.findall(r"^moot \w[^$|&<>\\\n]*$", script, re.M):
        command, _, arguments = find_command(shlex.split(line, comments=True)[1:])
        assert command, line
        command.parse(arguments)


def test_the_first_page_names_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    named = {extra.strip("`") for extra, _ in table("start.md", "Install")}
    assert named == project["optional-dependencies"].keys() - {"dev"}


def test_the_configuration_page_has_every_key_with_its_default():
    documented = {
        heading.strip("`[]"): {
            key.strip("`"): json.loads(value[1:-1]) for key, value, _ in rows(text)
        }
        for heading, text in sections(page("configuration.md")).items()
        if heading.startswith("`[")
    }
    tables = Config().as_tables() | {"agents.NAME": attrs.asdict(Profile())}
    del tables["agents"]
    assert documented == json.loads(json.dumps(tables))


def test_the_examples_of_configuration_are_accepted(tmp_path):
    examples = blocks(page("configuration.md"), "toml")
    assert examples
    for example in examples:
        (tmp_path / "config.toml").write_text(example)
        config = load_config(str(tmp_path / "config.toml"))
        assert tomllib.loads(example)["agents"].keys() <= config.agents.keys()


def test_the_life_cycle_table_is_the_one_in_the_code():
    states = set(get_args(State))
    words = {"any": states, "alive": states - {"ended"}}
    documented = {
        event.strip("`"): (words.get(sources) or set(spans(sources)), target.strip("`"))
        for event, sources, target, _ in table("sessions.md", "Transitions")
    }
    assert documented == {event: (set(old), new) for event, (old, new) in TRANSITIONS.items()}


def test_the_back_offs_are_the_ones_in_the_code():
    waits = [tuple(map(int, row[1].split(", "))) for row in table("sessions.md", "Back-offs")]
    assert waits == [
        backoff.FAILED_START,
        backoff.INFRASTRUCTURE_FAILURE,
        backoff.PROVIDER_ERROR,
        backoff.IGNORED_HINT,
    ]


def test_every_delivery_path_is_explained():
    assert {row[0].strip("`") for row in table("delivery.md", "Paths")} == set(get_args(Path))


def test_every_notice_is_explained_with_its_trust():
    notices = table("requests.md", "Liveness notices")
    documented = {reason.strip("`"): trust.strip("`") for reason, trust, *_ in notices}
    assert documented == {r: "accurate" if r in ACCURATE else "advisory" for r in REASONS}


def anchors(path):
    """As GitHub makes them: a repeated heading gets a number."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(path.read_text("utf-8")), re.M):
        found.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return {f"{slug}-{n}" if (n := found[:i].count(slug)) else slug for i, slug in enumerate(found)}


def links(path):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(path.read_text("utf-8")))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_resolves(path):
    def resolves(file, anchor):
        target = path.parent / file if file else path
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in set(links(path)) if not resolves(*link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / file for file, _ in links(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) - linked == set()
