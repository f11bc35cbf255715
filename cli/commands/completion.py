"""Shell completion."""

from ...actors.base.text import one_line
from ..parser.arguments import arg
from ..parser.command import command
from ..parser.context import Cli

# Each script passes the line so far as --word flags. It gets a candidate, a tab and a description
# to a line, or else this exit code, which says to complete a path.
_PATHS = 9
_SCRIPTS = {
    "bash": rf"""_moot() {{
    local word found asked=()
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD}}"; do
        [[ $word == = ]] || asked+=("--word=${{word//\\/}}")
    done
    [[ $word == = ]] && asked+=(--word=)
    found=$(command moot completion bash "${{asked[@]}}" 2>/dev/null)
    (($? == {_PATHS})) && compopt -o default 2>/dev/null
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        [[ $word ]] && COMPREPLY+=("$(printf %q "$word")")
    done <<<"$found"
    return 0
}}
complete -F _moot moot""",
    "zsh": rf"""#compdef moot
_moot() {{
    local found
    local -a asked=("${{(@Q)words[2,CURRENT]}}") described
    found=$(command moot completion zsh "${{(@)asked/#/--word=}}" 2>/dev/null)
    (($? == {_PATHS})) && {{ _files; return }}
    found=${{${{found//\\/\\\\}}//:/\\:}}
    described=(${{${{${{(f)found}}%$'\t'}}/$'\t'/:}})
    _describe moot described
}}
if [[ $funcstack[1] == _moot ]]; then _moot; else compdef _moot moot; fi""",
    "fish": rf"""function __moot_complete
    set -l words (commandline -opc) "$(commandline -ct | string unescape)"
    command moot completion fish --word=$words[2..] 2>/dev/null
    test $status = {_PATHS}; and __fish_complete_path (commandline -ct)
end
complete -c moot -f -a '(__moot_complete)'""",
}


@command(
    "completion",
    arg("shell", choices=tuple(_SCRIPTS), help="%(choices)s"),
    arg("--word", action="append"),
    example='eval "$(moot completion bash)"',
)
def completion(cli: Cli) -> int | None:
    """Print a script that completes commands, flags, sessions, topics and rooms."""
    from .candidates import candidates, wants_a_path

    if not cli.args.word:
        cli.out.text(_SCRIPTS[cli.args.shell])
        return None
    # Some versions of argparse turn the value `--` into an empty list.
    *before, word = ["--" if word == [] else word for word in cli.args.word]
    flag, equals, value = word.partition("=")
    prefix = ""
    if word.startswith("--") and equals:
        before, word, prefix = [*before, flag], value, f"{flag}="
    if not word.startswith("-") and wants_a_path(before):
        return _PATHS
    for name, about in candidates(before, word, cli.endpoint).items():
        cli.out.text(f"{prefix}{name}\t{one_line(about, 80)}")
    return None
