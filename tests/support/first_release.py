"""What the first release left behind: the work of its `moot hooks install`, and its tokens."""

import json

from moot.actors.adapters import full_adapter


def install(project, agent):
    """Write hooks whose command is a bare `moot hook`, and return the settings file's path."""
    adapter = full_adapter(agent)
    hooks = adapter.hooks(pager=True)
    for [group] in hooks.values():
        for hook, flag in zip(group["hooks"], ["", " --pager"], strict=False):
            hook["command"] = f"moot hook {agent}{flag}"
    path = project / f".{agent}" / adapter.settings_file
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"hooks": hooks}, indent=2) + "\n")
    return path


# What that release made of these files, for a browser and for `lead` of the stored format 1.
SECRETS = {"operator.token": "1" * 64, "secret": "2" * 64, "browser.secret": "3" * 64}
BROWSER_TOKEN = "web.4002592000.fcb4174bc4a2b7b4edc3e6467ab1f9fdfe653358"
LEAD_TOKEN = (
    "32366663353132382d366530302d343538382d626238372d313862646135633035643165"
    ".4b0ef008170d21cca800d909d793fb7567724574"
)
