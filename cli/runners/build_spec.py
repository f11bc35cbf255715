"""Turns a launch into a `RunSpec`, and prepares and commits the worktree that it runs in."""

import os
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise

from ...actors.adapters import full_adapter, full_adapters
from ...actors.adapters.base.adapter import Adapter, Invocation, RunSetup
from ...actors.adapters.base.permissions import Grant, has_flag
from ...actors.base.home import Home
from ...actors.base.units import parse_duration
from ...actors.base.version import VERSION
from ...actors.config.command_lines import read_command_line
from ...actors.config.credentials import without_credentials
from ...actors.config.profiles import AGENT_CLIS, Profile, agent_cli_of, has_json_flag, profile_of
from ...actors.runtime.launcher import Launch
from ...actors.writer.environments import variables_of
from ...storage.errors import MootError
from ..hooks.allowed_commands import MESSAGING_COMMANDS
from ..spawning.folder import RunFolder
from ..spawning.spec import RunSpec, TmuxServer
from ..spawning.variable_rules import PAGER_SOCKET, heritable

_CONVERSATION = "{conversation}"
_ADAPTER_OF_WORD = {word: adapter for adapter in full_adapters() for word in adapter.hook_words}
# For a session with no environment. Few programs work without these, and none is a secret.
_MINIMAL_VARIABLES = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER")


def build_spec(
    home: Home, launch: Launch, inherited: dict[str, str], tmux: TmuxServer | None
) -> RunSpec:
    """Work out a run's command, environment and everything else that its runner needs."""
    session, is_interactive = launch.session, launch.session.mode == "interactive"
    profile = launch.profile or profile_of(session.command)
    if is_interactive and (line := read_command_line(session.command)):
        profile = line.profile
    first, resume = profile.command, profile.resume
    if is_interactive and profile.interactive:
        first, resume = profile.interactive, profile.interactive_resume
    resumes = bool(session.conversation and resume)
    words, conversation = (resume, session.conversation) if resumes else (first, launch.run_id)
    moot_chooses_id = bool(resume and not resumes and not profile.conversation_pattern)
    is_attended = is_interactive and not tmux
    approvals = not is_attended and (session.approvals or profile.approvals) == "ask"
    spec, grant = _base_spec(home, launch, inherited, is_attended=is_attended)
    adapter = None if is_interactive or profile.protocol == "acp" else _adapter_of(launch, words)
    flagged = words
    if adapter:
        run_folder = RunFolder.of(home, launch.run_id).path
        flags = adapter.run_flags(grant, launch.model, words, run_folder)
        flagged = _with_flags(words, adapter, flags)
        if adapter.cost_limit_flag and launch.budget_left and launch.budget_left.usd:
            flagged = _with_cost_limit(flagged, adapter, launch.budget_left.usd)
    variables, profiles = spec.inherited | spec.env, home.file("profiles")
    setup = RunSetup(profiles, variables, MESSAGING_COMMANDS, is_interactive, approvals)
    spec = spec._replace(
        command=list(_expand_placeholders(flagged, conversation, setup)),
        conversation=conversation if moot_chooses_id else "",
        lost_pattern=profile.lost_pattern if resumes else "",
    )
    if is_interactive:
        return _for_terminal(spec, first)._replace(tmux=tmux, interrupt_key=profile.interrupt_key)
    if profile.protocol != "acp":
        return _for_headless(spec, profile, words, adapter, f"{launch.prompt}\n")
    spec = spec._replace(prompt=launch.prompt, resumes=session.conversation, model=launch.model)
    keep_warm = parse_duration(profile.keep_warm)
    return spec._replace(approvals=approvals, grant=grant, keep_warm=keep_warm)


def _base_spec(
    home: Home, launch: Launch, inherited: dict[str, str], *, is_attended: bool
) -> tuple[RunSpec, Grant]:
    """Return a spec with the run's folder and variables but no command, and what it may do."""
    cwd = launch.session.cwd or os.path.expanduser("~")
    env = {"PWD": cwd} | variables_of(launch.env)
    grant = Grant(allow=launch.allow)
    if launch.worktree:
        cwd, inherited, grant = _prepare_worktree(launch, inherited | env, home)
        env: dict[str, str] = {}
        for each in full_adapters():  # A script may start any agent.
            env |= each.worktree_variables(grant, inherited)
    if launch.model:
        env["MOOT_MODEL"] = launch.model
    path = inherited["PATH"]
    if not shutil.which("moot", path=path):  # the Page tells the agent to run `moot`
        path += os.pathsep + sysconfig.get_path("scripts")
    env = {"PATH": path} | env
    if launch.session.mode == "interactive":
        env[PAGER_SOCKET] = RunFolder.of(home, launch.run_id).pager_socket
    if is_attended:  # it starts with all the variables of a person's shell
        withheld = launch.environment.keys() - without_credentials(launch.environment).keys()
        env = dict.fromkeys(withheld - variables_of(launch.env).keys(), "") | env
    spec = RunSpec(
        home.path, launch.session.id, [], cwd, inherited, env, launch.stop_grace, VERSION
    )
    return spec, grant


def _for_terminal(spec: RunSpec, words: Sequence[str]) -> RunSpec:
    """Add an interactive run's fields. It gets no error patterns: a screen shows anyone's text."""
    program = os.path.basename(spec.command[0]) if spec.command else ""
    hooked = [_ADAPTER_OF_WORD[word] for word in words if word in _ADAPTER_OF_WORD]
    return spec._replace(
        agent_cli=program if program in AGENT_CLIS else "",
        is_ready_when_awaiting=any(each.is_ready_when_awaiting for each in hooked),
        arms_a_pager=any(each.has_pager_hook for each in hooked),
        is_silent_until_prompted=any(each.is_silent_until_prompted for each in hooked),
    )


def _for_headless(
    spec: RunSpec, profile: Profile, words: Sequence[str], adapter: Adapter | None, page: str
) -> RunSpec:
    """Add a headless run's fields. No agent may attach the files or skills that `page` mentions."""
    variables = spec.inherited | spec.env
    if adapter:
        invocation = adapter.pass_page(page, spec.command, variables)
    else:  # A script may start any agent.
        guards = (each.variables_against(page).items() for each in full_adapters())
        invocation = Invocation(spec.command, page, dict(chain(*guards)))
    return spec._replace(
        command=invocation.command,
        stdin=invocation.stdin,
        env={**spec.env, **invocation.env},
        conversation_pattern=profile.conversation_pattern,
        provider_errors=profile.provider_errors,
        agent_cli=adapter.name if adapter else "",
        prints_json=not agent_cli_of(words) or has_json_flag(words),
        agents_folder=adapter.users_folder(variables) if adapter else "",
        # Without the flag, the model's own text is at the top level, and could forge the usage.
        reports_usage=has_json_flag(words),
    )


def inherited_variables(
    from_creator: Mapping[str, str], path: str, *, include_own: bool
) -> dict[str, str]:
    """Return the variables that a run or job inherits, with this process's if `include_own`."""
    bare = {name: os.environ[name] for name in _MINIMAL_VARIABLES if name in os.environ}
    variables = (
        heritable({**os.environ, **from_creator})
        if include_own
        else heritable(from_creator) or bare
    )
    variables = without_credentials(variables)
    return variables | {"PATH": path or variables.get("PATH", os.defpath)}


def _adapter_of(launch: Launch, words: Sequence[str]) -> Adapter | None:
    """Return the adapter of the command's agent, or else of the built-in profile that it is in."""
    agent = agent_cli_of(words) or launch.session.agent
    return full_adapter(agent) if agent in AGENT_CLIS else None


def _with_flags(words: Sequence[str], adapter: Adapter, flags: Sequence[str]) -> Sequence[str]:
    """Put an agent CLI's flags beside moot's hooks, or else after its name and any subcommand.

    They are left out if a shell line or a script starts the agent and has no hook word.
    """
    if (hooks := adapter.hook_words[0]) in words:
        index = words.index(hooks)
    elif index := adapter.first_argument(words):
        subcommand = adapter.headless_subcommand
        index += bool(subcommand) and subcommand in words[index : index + 1]
    else:
        return words
    return [*words[:index], *flags, *words[index:]]


def _with_cost_limit(words: Sequence[str], adapter: Adapter, usd: float) -> Sequence[str]:
    """Limit a run's cost to `usd`, unless the command has a lower limit of its own."""
    flag = adapter.cost_limit_flag
    if not has_flag(words, flag):
        return _with_flags(words, adapter, [flag, str(usd)])
    limited = list(words)
    for index, (before, word) in enumerate(pairwise(["", *words])):
        prefix = "" if before == flag else f"{flag}="
        with suppress(ValueError):  # the agent itself complains of what is no number
            if word.startswith(prefix) and float(word.removeprefix(prefix)) > usd:
                limited[index] = f"{prefix}{usd}"
    return limited


def _expand_placeholders(words: Sequence[str], conversation: str, setup: RunSetup) -> Iterator[str]:
    """Yield a command's words, with the placeholders for hooks and conversation replaced."""
    for word in words:
        if adapter := _ADAPTER_OF_WORD.get(word):
            yield from adapter.hook_flags(word, setup)
        else:
            yield word.replace(_CONVERSATION, conversation)


def _prepare_worktree(
    launch: Launch, variables: Mapping[str, str], home: Home
) -> tuple[str, dict[str, str], Grant]:
    """Make the run's worktree if need be, and return its start folder, variables and grant."""
    from ..worktrees.git import GitError
    from ..worktrees.redirect_paths import redirected_command, redirected_environment
    from ..worktrees.workspace import LocalWorkspace, ensure_session_worktree

    assert launch.worktree
    workspace, slot = launch.worktree.workspace, launch.worktree.slot
    try:
        if not slot:  # a queue's worktrees are made by its jobs
            ensure_session_worktree(workspace, variables, home)
        layout = LocalWorkspace(workspace, variables)
        check, checkout = redirected_command(layout, slot, "check"), layout.repository.checkout
        grant = Grant(layout.worktree_path(slot), checkout, check, launch.allow)
        return layout.start_folder(slot), redirected_environment(layout, slot, variables), grant
    except GitError as error:
        raise MootError("git-failed", str(error)) from None


def commit_worktree(launch: Launch, variables: Mapping[str, str]) -> str:
    """Commit what a run left in its session's own worktree. Return why that failed, or ""."""
    from ..worktrees.git import GitError
    from ..worktrees.workspace import commit_session_work

    assert launch.worktree
    message = f"Work of {launch.session.title}, run {launch.session.runs}\n"
    try:
        commit_session_work(launch.worktree.workspace, variables, message)
    except (GitError, OSError) as error:
        return f"its work is still in its worktree, but could not be committed: {error}"
    return ""
