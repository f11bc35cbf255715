"""`moot hooks install` and `remove`, and what `moot doctor` learns of them."""

import json
import shutil
from subprocess import PIPE, STDOUT, Popen

import pytest

from moot.actors.adapters import full_adapter
from moot.actors.adapters.base.permissions import Grant
from moot.cli.hooks import installing
from moot.cli.hooks.installing import inspect
from moot.storage.errors import MootError
from tests.support import first_release

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
THEIR_HOOK = {"hooks": [{"type": "command", "command": "say 'héllo'"}]}
THEIRS = {
    "model": "big",
    "hooks": {"SessionStart": [THEIR_HOOK], "SessionEnd": []},
    "permissions": {"allow": ["Bash(make *)", "Bash(moot page *)"]},
}

each_agent = pytest.mark.parametrize("kind", FILES)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@each_agent
def test_installing_twice_changes_nothing_and_removing_leaves_nothing(project, kind):
    assert installing.install(kind, user=False)
    once = (project / FILES[kind]).read_bytes()
    assert not installing.install(kind, user=False)
    assert (project / FILES[kind]).read_bytes() == once
    assert installing.remove(kind, user=False)
    assert not installing.remove(kind, user=False)
    assert list(project.iterdir()) == []


def saved_as(style):
    text = json.dumps(THEIRS, indent=2)
    return {
        "two spaces": text + "\n",
        "four spaces": json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n",
        "tabs": json.dumps(THEIRS, indent="\t") + "\n",
        "crlf": text.replace("\n", "\r\n") + "\r\n",
        "byte-order mark": "\ufeff" + text + "\n",
        "no last newline": text,
        "one line": json.dumps(THEIRS, separators=(",", ":")),
        "escapes": text.replace('"big"', r'"\/\u0062\ud83d // \" }"').replace(
            "hooks", r"h\u006foks"
        ),
        "odd numbers": text.replace('"big"', "[1.10, 1E3, -0, 1e999, 12345678901234567890123]"),
        "a key twice": text.replace("{", '{\n  "hooks": {},', 1),
        "wide empty lists": text.replace("[]", "[\n    ]"),
    }[style]


STYLES = ["two spaces", "four spaces", "tabs", "crlf", "byte-order mark", "no last newline"]
STYLES += ["escapes", "odd numbers", "a key twice", "wide empty lists", "one line"]


def only_adds(before, after):
    """Whether all of `before` is in `after`, in order."""
    rest = iter(after)
    return all(item in rest for item in before)


@each_agent
@pytest.mark.parametrize("style", STYLES)
def test_installing_only_adds_and_removing_restores_every_byte(project, kind, style):
    original = saved_as(style).encode()
    path = write(project / FILES[kind], original)
    installing.install(kind, user=False)
    installed = path.read_bytes()
    [theirs, ours] = json.loads(installed)["hooks"]["SessionStart"]
    assert theirs == THEIR_HOOK
    assert f"exec moot hook {kind};" in ours["hooks"][0]["command"]
    assert only_adds(original, installed)
    if style == "one line":
        assert b"\n" not in installed
    else:  # A line may gain a comma, and an empty list is opened.
        lines = [line.rstrip(b",") for line in original.splitlines() if b"[]" not in line]
        assert only_adds(lines, [line.rstrip(b",") for line in installed.splitlines()])
    assert installed.count(b"\r") == (installed.count(b"\n") if style == "crlf" else 0)
    assert (b"\n " in installed) == (style not in ("tabs", "one line"))
    assert not installing.install(kind, user=False)
    installing.remove(kind, user=False)
    assert path.read_bytes() == original


@each_agent
@pytest.mark.parametrize("original", ["", "\ufeff\r\n", "{}", "{ }\n", "{\n}\n", '{"hooks": {}}'])
def test_a_file_with_nothing_in_it_comes_back_too(project, kind, original):
    path = write(project / FILES[kind], original.encode())
    installing.install(kind, user=False)
    assert json.loads(path.read_bytes())["hooks"]["SessionEnd"]
    installing.remove(kind, user=False)
    assert path.read_bytes() == original.encode()


def test_geminis_comments_stay_where_they_are(project):
    original = """\
// Mine, "all" of it.
{
  "url": "http://example.com/*", /* a, b */
  "hooks": {
    "SessionEnd": [
      // none yet ]
    ]
  },
  "theme": "dark" // at night
}
"""
    path = write(project / FILES["gemini"], original.encode())
    installing.install("gemini", user=False)
    assert '"theme": "dark", // at night\n  "policyPaths"' in path.read_text()
    assert inspect("gemini", user=False).works
    installing.remove("gemini", user=False)
    assert path.read_text() == original


@each_agent
def test_removing_needs_nothing_but_the_file(project, kind, monkeypatch):
    theirs = THEIRS | {"policyPaths": ["~/.gemini/policies"]}
    original = json.dumps(theirs, indent=4)
    path = write(project / FILES[kind], original.encode())
    installing.install(kind, user=False)
    clone = project.parent / "clone"
    copy = write(clone / FILES[kind], path.read_bytes().replace(b'"big"', b'"small"'))
    monkeypatch.chdir(clone)
    monkeypatch.setenv("MOOT_HOME", str(clone / "another-home"))
    installing.remove(kind, user=False)
    assert copy.read_text() == original.replace('"big"', '"small"')


def edit(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings, indent=2))


def test_entries_that_the_user_put_among_moots_stay(project):
    installing.install("claude", user=False)
    [hook] = THEIR_HOOK["hooks"]

    def add_theirs(settings):
        settings["hooks"]["Stop"][0]["hooks"].insert(1, hook)
        settings["permissions"]["allow"] += ["Bash(ls *)", "Bash(moot rooms *)"]

    edit(path := project / FILES["claude"], add_theirs)
    assert not installing.install("claude", user=False)
    installing.remove("claude", user=False)
    assert json.loads(path.read_text()) == {
        "hooks": {"Stop": [THEIR_HOOK]},
        "permissions": {"allow": ["Bash(ls *)", "Bash(moot rooms *)"]},
    }


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", [".codex/rules/moot.rules", ".gemini/policies/moot.toml"])
def test_rules_that_the_user_added_to_moots_file_stay(project, name, line_end):
    kind = name[1:].partition("/")[0]
    installing.install(kind, user=False)
    path = project / name
    path.write_bytes((path.read_bytes() + b"# mine\n").replace(b"\n", line_end))
    assert not installing.install(kind, user=False)
    installing.remove(kind, user=False)
    assert path.read_bytes() == b"# mine" + line_end


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_an_older_gemini_rule_with_fewer_commands_is_taken_out(project, is_upgraded):
    [rule] = full_adapter("gemini").rules(["moot page", "moot msg send"])
    theirs = rule.replace("moot page", "make")
    path = write(project / ".gemini/policies/moot.toml", (rule + theirs).encode())
    if is_upgraded:
        installing.install("gemini", user=False)
    installing.remove("gemini", user=False)
    assert path.read_text() == theirs


@pytest.mark.parametrize("text", [b'["/"]', b"true", b'{"\\u0000": "TRUST_FOLDER"}'])
def test_a_damaged_list_of_geminis_trusted_folders_trusts_none(project, text):
    env = {"GEMINI_CLI_TRUSTED_FOLDERS_PATH": str(write(project / "trusted.json", text))}
    assert full_adapter("gemini").worktree_variables(Grant(checkout=str(project)), env) == {}


@pytest.mark.parametrize("change", [installing.install, installing.remove])
def test_the_users_codex_hooks_keep_their_positions(project, change):
    first_release.install(project, "codex")
    [hook] = THEIR_HOOK["hooks"]

    def add_theirs(settings):
        settings["hooks"]["Stop"].append(THEIR_HOOK)
        settings["hooks"]["SessionEnd"][0]["hooks"].append(hook)

    edit(path := project / FILES["codex"], add_theirs)
    change("codex", user=False)
    hooks = json.loads(path.read_text())["hooks"]
    assert (hooks["Stop"][1], hooks["SessionEnd"][0]["hooks"][1]) == (THEIR_HOOK, hook)
    assert ("moot" in path.read_text()) == (change is installing.install)


@each_agent
def test_installing_replaces_old_hooks_by_what_it_installs_afresh(project, kind):
    path = first_release.install(project, kind)
    installing.install(kind, user=False)
    upgraded = path.read_text()
    installing.remove(kind, user=False)
    assert list(project.iterdir()) == []
    installing.install(kind, user=False)
    assert json.loads(path.read_text()) == json.loads(upgraded)


@each_agent
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_without_moot_every_hook_reads_its_event_and_says_nothing(project, kind, shell):
    path = write(project / FILES[kind], json.dumps(THEIRS).encode())
    installing.install(kind, user=False)
    (project / "cat").symlink_to(shutil.which("cat"))
    groups = [groups[-1] for groups in json.loads(path.read_text())["hooks"].values()]
    for command in {hook["command"] for group in groups for hook in group["hooks"]}:
        pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": STDOUT, "env": {"PATH": str(project)}}
        with Popen([shutil.which(shell), "-c", command], **pipes) as hook:
            hook.stdin.write(b" " * 200_000)  # This is more than a pipe holds.
            assert (hook.communicate()[0], hook.returncode) == (b"", 0)


def test_removing_keeps_what_was_changed_since(project):
    path = write(project / FILES["claude"], json.dumps(THEIRS).encode())
    installing.install("claude", user=False)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": "small"}))
    installing.remove("claude", user=False)
    assert json.loads(path.read_text()) == THEIRS | {"model": "small"}


def test_a_linked_private_file_stays_linked_and_private(project):
    target = write(project / "dotfiles" / "claude.json", b"{}")
    target.chmod(0o600)
    (project / ".claude").mkdir()
    (project / FILES["claude"]).symlink_to(target)
    installing.install("claude", user=False)
    assert "moot hook claude" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("change", [installing.install, installing.remove])
@pytest.mark.parametrize(
    "data",
    [
        b"{",
        b"// mine\n{}",
        b"[]",
        b'{"hooks": []}',
        b'{"hooks": {"Stop": 1}}',
        "{}".encode("utf-16"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_untouched(project, change, data):
    path = write(project / FILES["codex"], data)
    with pytest.raises(MootError, match=r"hooks\.json was left untouched"):
        change("codex", user=False)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], data)


def test_a_damaged_installation_is_found_and_installing_again_mends_it(project):
    assert not inspect("claude", user=False).installed
    installing.install("claude", user=False)
    path = project / FILES["claude"]
    sound = path.read_text()
    path.write_text(sound.replace('"timeout": 15', '"timeout": 1'))
    assert "moot hooks install claude" in inspect("claude", user=False).remedy
    installing.install("claude", user=False)
    assert path.read_text() == sound
    assert inspect("claude", user=False)[2:] == (True, "", "")


def test_the_command_follows_the_agents_own_folder_and_says_what_is_left_to_do(moot):
    shell = moot.with_env(CODEX_HOME=str(moot.folder / "elsewhere"))
    installed = shell.text("hooks", "install", "codex", "--user")
    assert str(moot.folder / "elsewhere" / "hooks.json") in installed.out
    assert "until you trust them" in installed.err
    assert "prefix_rule" in (moot.folder / "elsewhere" / "rules" / "moot.rules").read_text()
    assert shell("hooks", "remove", "codex", "--user").json["changed"]
