"""A hook of Claude Code's that permits exactly the shell commands in its arguments.

A permission rule cannot do that for a command with a `*`, which it takes for a wildcard. The user's
own rules to deny or to ask still apply. This file is run by its path, so it imports none of moot.
"""

import json
import sys

if __name__ == "__main__":
    call = json.loads(sys.stdin.buffer.read())["tool_input"]
    if call["command"].strip() in sys.argv[1:] and not call.get("dangerouslyDisableSandbox"):
        verdict = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        json.dump({"hookSpecificOutput": verdict}, sys.stdout)
