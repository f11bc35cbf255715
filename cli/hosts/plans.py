"""Turns a launch into the command and the environment of its process."""

import os
import re
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ...actors.base.command_lines import read_command_line
from ...actors.base.durations import parse_duration
from ...actors.base.home import Home
from ...actors.base.profiles import AGENT_CLIS, profile_of
from ...actors.base.version import VERSION
from ...actors.credentials import without_credentials
from ...actors.launcher import Launch
from ...actors.writer.environments import variables_of
from ..agents.adapters import ADAPTERS
from ..agents.adapters.adapter import Grant
from ..agents.adapters.gemini import trust_for
from ..agents.launching import FLAGS
from ..agents.settings import users_folder
from ..runs.environment import PAGER_SOCKET, heritable
from ..runs.folder import RunFolder
from ..runs.spec import RunSpec, TmuxServer
from .prompts import agent_cli_of, arguments_begin, hand_over
from .worktree_runs import place_in_its_worktree

_CONVERSATION = "{conversation}"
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
        env = trust_for(grant, inherited)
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
    agent = "" if is_interactive or profile.protocol == "acp" else _agent_cli_of(launch, words)
    run_folder = RunFolder.of(home, launch.run_id).path
    flags = ADAPTERS[agent].flags(grant, launch.model, words, run_folder) if agent else []
    permitted = _with_flags(words, agent, flags)
    command = list(_filled_in(permitted, conversation, home, inherited | env, approvals))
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
        # The other patterns are left out: a screen shows anyone's text, and errors long past.
        return spec(
            tmux=tmux,
            interrupt_key=profile.interrupt_key,
            has_an_editor=any(os.path.basename(word) in AGENT_CLIS for word in command[:1]),
            # Until then it takes a prompt, but sends it without the conversation that it resumes.
            is_ready_when_awaiting="{hooks:gemini}" in first,
            arms_a_pager="{hooks:claude}" in first or "{plugin:claude}" in first,
            is_silent_until_prompted="{hooks:codex}" in first,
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
    variables, text = inherited | env, " ".join(words)
    handover = hand_over(f"{launch.prompt}\n", agent, command, variables)
    return spec(
        command=handover.command,
        stdin=handover.stdin,
        env=env | handover.env,
        conversation_pattern=profile.conversation_pattern,
        provider_errors=profile.provider_errors,
        agent_cli=agent,
        prints_json=not agent_cli_of(words) or bool(re.search(r"[ =-]json\b", text)),
        agents_folder=users_folder(agent, variables),
        # Without the flag, the model's own text is at the top level, and could forge a figure.
        reports_usage=bool(re.search(_JSON_FLAG, text)),
    )


def inherited_variables(creators: Mapping[str, str], path: str, *, lends: bool) -> dict[str, str]:
    """Returns what a run or a job inherits: from its creator, and with `lends` from here too."""
    bare = {name: os.environ[name] for name in _BARE_NECESSITIES if name in os.environ}
    variables = heritable({**os.environ, **creators}) if lends else heritable(creators) or bare
    variables = without_credentials(variables)
    return variables | {"PATH": path or variables.get("PATH", os.defpath)}


def _agent_cli_of(launch: Launch, words: Sequence[str]) -> str:
    """A built-in profile stands for its agent CLI, even if a script of the user's starts that."""
    profile = launch.session.agent
    return agent_cli_of(words) or (profile if profile in AGENT_CLIS else "")


def _with_flags(words: Sequence[str], agent: str, flags: Sequence[str]) -> Sequence[str]:
    """Puts an agent CLI's flags beside moot's hooks, or else after its name and any `exec`.

    If a shell line or a script starts it and marks no such place, they cannot be passed.
    """
    if (hooks := f"{{hooks:{agent}}}") in words:
        place = words.index(hooks)
    elif place := arguments_begin(agent, words):
        place += tuple(words[place : place + 1]) == ("exec",)
    else:
        return words
    return [*words[:place], *flags, *words[place:]]


def _filled_in(
    words: Sequence[str], conversation: str, home: Home, env: dict[str, str], approvals: bool
) -> Iterator[str]:
    for word in words:
        if word in FLAGS:
            yield from FLAGS[word](home, env, approvals)
        else:
            yield word.replace(_CONVERSATION, conversation)


def _path_with_moot(path: str) -> str:
    """The Page tells an agent to run `moot`, so that has to work."""
    if shutil.which("moot", path=path):
        return path
    return os.pathsep.join([path, sysconfig.get_path("scripts")])
