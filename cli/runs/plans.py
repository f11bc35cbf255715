"""Turns a launch into the command and the environment of its process."""

import os
import shutil
import sysconfig

from ...actors.home import Home
from ...actors.launcher import Launch
from ...actors.profiles import Profile
from ..environment import without_identity
from .folder import Json

_CONVERSATION = "{conversation}"


def plan_of(home: Home, launch: Launch) -> Json:
    """What a host needs. It goes on disk, so it holds no token."""
    session = launch.session
    profile = launch.profile or Profile(session.command)
    first, resume = profile.command, profile.resume
    if session.mode == "interactive" and profile.interactive:
        first, resume = profile.interactive, profile.interactive_resume
    resumes = bool(session.conversation and resume)
    conversation = session.conversation if resumes else launch.run_id
    command = resume if resumes else first
    is_ours_to_choose = bool(resume) and not profile.conversation_pattern
    return {
        "home": home.path,
        "session_id": session.id,
        "command": [word.replace(_CONVERSATION, conversation) for word in command],
        "cwd": session.cwd or os.path.expanduser("~"),
        "env": {"PATH": _path_with_moot(launch.path)}
        | dict(pair.split("=", 1) for pair in launch.env),
        "stop_grace": launch.stop_grace,
        "interrupt_key": profile.interrupt_key,
        "conversation": conversation if is_ours_to_choose else "",
        "conversation_pattern": profile.conversation_pattern,
        "provider_errors": profile.provider_errors,
    }


def environment_of(home: Home, session_id: str, name: str, token: str) -> dict[str, str]:
    return without_identity() | {
        "MOOT_HOME": home.path,
        "MOOT_SESSION_ID": session_id,
        "MOOT_SESSION_NAME": name,
        "MOOT_TOKEN": token,
    }


def _path_with_moot(path: str) -> str:
    """The Page tells an agent to run `moot`, so that has to work."""
    path = path or os.environ.get("PATH", os.defpath)
    if shutil.which("moot", path=path):
        return path
    return os.pathsep.join([path, sysconfig.get_path("scripts")])
