"""Turns a launch into the command and the environment of its process."""

import os
import re
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ...actors.adapters import full_adapter, full_adapters
from ...actors.adapters.base.adapter import Adapter, Invocation, RunSetup
from ...actors.adapters.base.permissions import Grant
from ...actors.base.home import Home
from ...actors.base.units import parse_duration
from ...actors.base.version import VERSION
from ...actors.config.command_lines import read_command_line
from ...actors.config.credentials import without_credentials
from ...actors.config.profiles import AGENT_CLIS, profile_of
from ...actors.runtime.launcher import Launch
from ...actors.writer.environments import variables_of
from ...storage.errors import MootError
from ..hooks.allowed_commands import MESSAGING_COMMANDS
from ..runs.environment import PAGER_SOCKET, heritable
from ..runs.folder import RunFolder
from ..runs.spec import RunSpec, TmuxServer


class Place(NamedTuple):
    """Where a run starts, with which variables, and what it may do there."""

    cwd: str
    variables: dict[str, str]
    grant: Grant


def place_in_its_worktree(launch: Launch, variables: Mapping[str, str], home: Home) -> Place:
    """Returns a run's place. A session's own worktree is made here, and a queue's by its jobs."""
    from ..worktrees.git import GitError
    from ..worktrees.redirect_paths import redirected_command, redirected_environment
    from ..worktrees.workspace import LocalWorkspace, ensure_session_worktree

    assert launch.worktree
    workspace, slot = launch.worktree.workspace, launch.worktree.slot
    try:
        if not slot:
            ensure_session_worktree(workspace, variables, home)
        layout = LocalWorkspace(workspace, variables)
        check, checkout = redirected_command(layout, slot, "check"), layout.repository.checkout
        grant = Grant(layout.worktree_path(slot), checkout, check, launch.allow)
        return Place(
            layout.start_folder(slot), redirected_environment(layout, slot, variables), grant
        )
    except GitError as error:
        raise MootError("git-failed", str(error)) from None


def commit_a_sessions_work(launch: Launch, variables: Mapping[str, str]) -> str:
    """Commits what a run has left in its session's own worktree. Returns any failure's cause."""
    from ..worktrees.git import GitError
    from ..worktrees.workspace import commit_session_work

    assert launch.worktree
    message = f"Work of {launch.session.title}, run {launch.session.runs}\n"
    try:
        commit_session_work(launch.worktree.workspace, variables, message)
    except (GitError, OSError) as error:
        return f"its work is still in its worktree, but could not be committed: {error}"
    return ""


_CONVERSATION = "{conversation}"
_AGENT_CLI = "|".join(AGENT_CLIS)
_AGENT_AS_A_PROGRAM = (
    r"(?:^|[;&|(`\n]|\s-l?c\s)\s*"  # This is where a command begins.
    r"(?:(?:exec|env|timeout|nice|nohup|npx|then|do|[A-Za-z_]\w*=\S*|[-\d]\S*)\s+)*"
    rf"(?:\S*/)?({_AGENT_CLI})(?:-code|-cli)?(?:@\S+)?(?![^\s;)])"
)
_ADAPTER_OF_WORD = {word: adapter for adapter in full_adapters() for word in adapter.hook_words}
_JSON_FLAG = r" (--json|(--output-format|-o)[ =](stream-)?json)(?!\S)"
# For a session with no environment. Few programs work without these, and none is a secret.
_BARE_NECESSITIES = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER")


def build_spec(
    home: Home, launch: Launch, *, lends_variables: bool, tmux: TmuxServer | None
) -> RunSpec:
    """Work out a run's command, environment and everything else that its runner needs."""
    session, is_detached = launch.session, bool(tmux)
    profile = launch.profile or profile_of(session.command)
    is_interactive = session.mode == "interactive"
    if is_interactive and (line := read_command_line(session.command)):
        profile = line.profile
    first, resume = profile.command, profile.resume
    if is_interactive and profile.interactive:
        first, resume = profile.interactive, profile.interactive_resume
    resumes = bool(session.conversation and resume)
    conversation = session.conversation if resumes else launch.run_id
    is_ours_to_choose = bool(resume and not resumes and not profile.conversation_pattern)
    cwd = session.cwd or os.path.expanduser("~")
    inherited = inherited_variables(launch.environment, launch.path, lends=lends_variables)
    env = {"PWD": cwd} | variables_of(launch.env)
    grant = Grant(allow=launch.allow)
    if launch.worktree:
        cwd, inherited, grant = place_in_its_worktree(launch, inherited | env, home)
        env: dict[str, str] = {}
        for each in full_adapters():  # A script may start any agent.
            env |= each.worktree_variables(grant, inherited)
    if launch.model:
        env["MOOT_MODEL"] = launch.model
    env = {"PATH": _path_with_moot(inherited["PATH"])} | env
    if is_interactive:
        env[PAGER_SOCKET] = RunFolder.of(home, launch.run_id).pager_socket
    if is_interactive and not is_detached:  # it starts with all the variables of a person's shell
        withheld = launch.environment.keys() - without_credentials(launch.environment).keys()
        env = dict.fromkeys(withheld - variables_of(launch.env).keys(), "") | env
    words = resume if resumes else first
    is_left_alone = is_detached or not is_interactive
    approvals = is_left_alone and (session.approvals or profile.approvals) == "ask"
    adapter = None if is_interactive or profile.protocol == "acp" else _adapter_of(launch, words)
    flagged = words
    if adapter:
        run_folder = RunFolder.of(home, launch.run_id).path
        flags = adapter.run_flags(grant, launch.model, words, run_folder)
        flagged = _with_flags(words, adapter, flags)
    variables = inherited | env
    setup = RunSetup(
        home.file("profiles"), variables, MESSAGING_COMMANDS, is_interactive, approvals
    )
    command = list(_filled_in(flagged, conversation, setup))
    spec = partial(
        RunSpec,
        home=home.path,
        session_id=session.id,
        command=command,
        cwd=cwd,
        inherited=inherited,
        env=env,
        stop_grace=launch.stop_grace,
        version=VERSION,
        conversation=conversation if is_ours_to_choose else "",
        lost_pattern=profile.lost_pattern if resumes else "",
    )
    if is_interactive:
        program = os.path.basename(command[0]) if command else ""
        hooked = [_ADAPTER_OF_WORD[word] for word in first if word in _ADAPTER_OF_WORD]
        # The other patterns are left out: a screen shows anyone's text, and errors long past.
        return spec(
            tmux=tmux,
            interrupt_key=profile.interrupt_key,
            agent_cli=program if program in AGENT_CLIS else "",
            is_ready_when_awaiting=any(each.is_ready_when_awaiting for each in hooked),
            arms_a_pager=any(each.has_pager_hook for each in hooked),
            is_silent_until_prompted=any(each.is_silent_until_prompted for each in hooked),
        )
    if profile.protocol == "acp":
        return spec(
            prompt=launch.prompt,
            resumes=session.conversation,
            approvals=approvals,
            keep_warm=parse_duration(profile.keep_warm),
            model=launch.model,
            grant=grant,
        )
    text = " ".join(words)
    invocation = _pass_page(f"{launch.prompt}\n", adapter, command, variables)
    return spec(
        command=invocation.command,
        stdin=invocation.stdin,
        env={**env, **invocation.env},
        conversation_pattern=profile.conversation_pattern,
        provider_errors=profile.provider_errors,
        agent_cli=adapter.name if adapter else "",
        prints_json=not agent_cli_of(words) or bool(re.search(r"[ =-]json\b", text)),
        agents_folder=adapter.users_folder(variables) if adapter else "",
        # Without the flag, the model's own text is at the top level, and could forge a figure.
        reports_usage=bool(re.search(_JSON_FLAG, text)),
    )


def inherited_variables(creators: Mapping[str, str], path: str, *, lends: bool) -> dict[str, str]:
    """Returns what a run or a job inherits: from its creator, and with `lends` from here too."""
    bare = {name: os.environ[name] for name in _BARE_NECESSITIES if name in os.environ}
    variables = heritable({**os.environ, **creators}) if lends else heritable(creators) or bare
    variables = without_credentials(variables)
    return variables | {"PATH": path or variables.get("PATH", os.defpath)}


def agent_cli_of(command: Sequence[str]) -> str:
    """Return the agent CLI that a command runs, also through `env`, `npx` or `sh -c`, or ""."""
    line = " ".join([*map(os.path.basename, command[:1]), *command[1:]])
    found = re.search(_AGENT_AS_A_PROGRAM, line) or re.search(rf"\{{hooks:({_AGENT_CLI})\}}", line)
    return found[1] if found else ""


def _adapter_of(launch: Launch, words: Sequence[str]) -> Adapter | None:
    """Return the adapter of the command's agent, or else of the built-in profile that it is in."""
    agent = agent_cli_of(words) or launch.session.agent
    return full_adapter(agent) if agent in AGENT_CLIS else None


def _with_flags(words: Sequence[str], adapter: Adapter, flags: Sequence[str]) -> Sequence[str]:
    """Put an agent CLI's flags beside moot's hooks, or else after its name and any subcommand.

    If a shell line or a script starts it and marks no such place, they cannot be passed.
    """
    if (hooks := adapter.hook_words[0]) in words:
        index = words.index(hooks)
    elif index := adapter.first_argument(words):
        subcommand = adapter.headless_subcommand
        index += bool(subcommand) and subcommand in words[index : index + 1]
    else:
        return words
    return [*words[:index], *flags, *words[index:]]


def _filled_in(words: Sequence[str], conversation: str, setup: RunSetup) -> Iterator[str]:
    for word in words:
        if adapter := _ADAPTER_OF_WORD.get(word):
            yield from adapter.hook_flags(word, setup)
        else:
            yield word.replace(_CONVERSATION, conversation)


def _pass_page(
    page: str, adapter: Adapter | None, command: list[str], env: Mapping[str, str]
) -> Invocation:
    """Give a command its Page so that no agent attaches the files or skills that it mentions."""
    if adapter:
        return adapter.pass_page(page, command, env)
    variables: dict[str, str] = {}
    for each in full_adapters():  # A script may start any agent.
        variables |= each.variables_against(page)
    return Invocation(command, page, variables)


def _path_with_moot(path: str) -> str:
    """The Page tells an agent to run `moot`, so that has to work."""
    if shutil.which("moot", path=path):
        return path
    return os.pathsep.join([path, sysconfig.get_path("scripts")])
