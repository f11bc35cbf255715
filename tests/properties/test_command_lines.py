"""moot's parser reads a command line as argparse does."""

import argparse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.actors import MootError
from moot.cli.commands.catalogue import all_commands

ODD_WORDS = ["", " ", "0", "90s", "a b", "k=v", "@x", "-", "-1", "- a b", "--json=1", "--js"]


def parse(line):
    name = max((name for name in all_commands() if f"{line} ".startswith(f"{name} ")), key=len)
    return all_commands()[name].parse(line.removeprefix(name).split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("msg sub -awt a -tb --topic=c", {"all": True, "wait": True, "topic": ["a", "b", "c"]}),
        ("msg send api --quiet hello", {"target": "api", "body": "hello", "quiet": True}),
        ("msg send api -- --quiet", {"body": "--quiet", "quiet": False}),
        ("msg send api -- --help", {"body": "--help"}),
        ("msg pub -t a -t a -f -", {"topic": "a", "file": "-"}),
        ("session set-state working", {"session": None, "state": "working"}),
        ("session new a -- sh -- -c", {"name": "a", "command": ["sh", "--", "-c"]}),
        ("queue add q t --after req_1 req_2 --after req_3", {"after": ["req_1", "req_2", "req_3"]}),
        ("completion bash --word=-- --word=", {"word": ["--", ""]}),
    ],
)
def test_each_form_is_read(line, expected):
    assert vars(parse(line)).items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("msg pub x", "The following arguments are required: -t/--topic."),
        ("msg pub x -t", "Argument -t/--topic: It needs a value."),
        ("msg pub x -t a -t b", "Argument -t/--topic: It can be given only once here."),
        ("msg inbox --ack=1", "Argument --ack: It takes no value."),
        ("msg inbox --limit 0", "Argument --limit: It must be 1 or more."),
        ("msg inbox --lim 1", "Unrecognized arguments: --lim."),
        ("msg show a b c", "Unrecognized arguments: b c."),
        ("room join a --notify x", "Argument --notify: 'x' is not one of: all, mentions, mute."),
    ],
)
def test_an_error_names_the_problem_and_the_help(line, problem):
    with pytest.raises(MootError) as error:
        parse(line)
    assert error.value.code == "usage"
    assert error.value.message == f"{problem} See `moot {' '.join(line.split()[:2])} --help`."


class Argparse(argparse.ArgumentParser):
    """The same command in argparse."""

    def __init__(self, command):
        super().__init__(allow_abbrev=False, add_help=False)
        for a in command.arguments:
            options = {"default": a.default} | ({} if a.is_positional else {"dest": a.dest})
            if a.is_switch:
                options["action"] = "store_true"
            else:
                options |= {"type": a.convert, "nargs": a.nargs, "choices": a.choices or None}
                options["action"] = "extend" if a.nargs else "append"
                if not a.is_repeatable:
                    options["action"] = StoreOnce
            if not a.is_positional:
                options["required"] = a.is_required
            self.add_argument(*a.names, **options)

    def error(self, message):
        raise MootError("usage", message)


class StoreOnce(argparse.Action):
    def __call__(self, parser, namespace, values, option_string=None):
        if option_string and getattr(namespace, self.dest) not in (self.default, values):
            parser.error("It was given twice.")
        setattr(namespace, self.dest, values)


def correct_words(argument):
    value = [] if argument.is_switch else [(argument.choices or ["7"])[-1]]
    return value if argument.is_positional else [argument.names[0], *value]


@st.composite
def command_lines(draw):
    command = all_commands()[draw(st.sampled_from(sorted(all_commands())))]
    parts = [correct_words(a) for a in command.arguments if a.is_required]
    parts += map(correct_words, draw(st.lists(st.sampled_from(command.arguments), max_size=4)))
    line = [word for part in draw(st.permutations(parts)) for word in part]
    for _ in range(draw(st.integers(0, 2))):  # A word is added, replaced or left out.
        at = draw(st.integers(0, len(line)))
        flags = [*command.flags, *(f"{name}=7" for name in command.flags)]
        words = st.lists(st.sampled_from([*ODD_WORDS, *flags]), max_size=1)
        line[at : at + draw(st.integers(0, 1))] = draw(words)
    return command, line


def outcome(parse, line):
    try:
        return vars(parse(line)) | {"command": []}
    except MootError:
        return "refused"


@settings(max_examples=600)
@given(command_lines())
def test_it_agrees_with_argparse(case):
    command, line = case
    assert outcome(command.parse, line) == outcome(Argparse(command).parse_intermixed_args, line)
