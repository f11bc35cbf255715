"""The shortcut for a plain command line, against argparse."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.cli.commands.catalogue import all_commands

ODD_WORDS = ["", " ", "0", "90s", "a b", "k=v", "@x", "-", "--", "-1", "-a b", "--json=1", "--js"]


def correct_words(argument):
    value = [] if argument.is_switch else [(argument.choices or ["7"])[-1]]
    return value if argument.is_positional else [argument.names[0], *value]


def assert_they_agree(command, line):
    if (args := command.parse_if_plain(line)) is not None:
        assert args == command.parser().parse(line), (command.name, line)
    return args is not None


@pytest.mark.parametrize("with_all", [False, True])
def test_every_command_takes_the_shortcut_unless_it_is_given_a_list(with_all):
    for command in all_commands().values():
        optional = command.arguments if with_all else command.positionals
        used = [a for a in command.arguments if a.is_required or (a in optional and not a.is_list)]
        line = [word for argument in used for word in correct_words(argument)]
        assert assert_they_agree(command, line) != any(a.is_list for a in used), command.name


@st.composite
def command_lines(draw):
    command = all_commands()[draw(st.sampled_from(sorted(all_commands())))]
    parts = [correct_words(a) for a in command.arguments if a.is_required]
    parts += map(correct_words, draw(st.lists(st.sampled_from(command.arguments), max_size=4)))
    line = [word for part in draw(st.permutations(parts)) for word in part]
    for _ in range(draw(st.integers(0, 2))):  # a word is added, replaced or left out
        at = draw(st.integers(0, len(line)))
        words = st.lists(st.sampled_from([*ODD_WORDS, *command.flags]), max_size=1)
        line[at : at + draw(st.integers(0, 1))] = draw(words)
    return command, line


@settings(max_examples=600)
@given(command_lines())
def test_whatever_the_shortcut_takes_argparse_reads_alike(case):
    assert_they_agree(*case)
