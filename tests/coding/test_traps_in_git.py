"""The ways in which git, and what agents do with it, trip up tools that use worktrees."""

import pytest

from tests.support.coding import CHECK, Project, state_of_checkout
from tests.support.needs import need

pytestmark = pytest.mark.slow_after_first

COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"


@pytest.mark.slow
def test_many_worktrees_are_added_at_once(project):
    project.create("--workers", "12", check="")
    project.moot("queue", "pause", "night")
    for number in range(12):
        project.add(f"t{number}", f"echo $MOOT_SLOT > t{number}")
    project.moot("queue", "resume", "night")
    assert {(task.state, task.attempts, task.tries) for task in project.settle()} == {
        ("done", 1, ())
    }
    assert len(project.worktrees()) == 12
    assert project.git("branch", "--format=%(refname:short)").split() == ["main", "moot/night"]


@pytest.mark.parametrize(
    ("name", "in_the_way"),
    [("night", "moot"), ("night", "moot/night/x"), ("late night", ""), ("a..b", "")],
)
def test_a_branch_that_git_cannot_have_is_an_error_that_names_the_flag(project, name, in_the_way):
    if in_the_way:
        project.git("branch", in_the_way)
    assert "--branch" in project.create(name=name, code=1).err
    assert project.moot("queue", "list").json["queues"] == []
    assert project.create("--branch", "work", name=name).json["branch"] == "work"


@pytest.mark.slow
def test_an_inherited_git_dir_aims_nothing_at_another_repository(project, moot):
    other = Project(moot, "other")
    before, clean = state_of_checkout(other.folder), dict(project.moot.env)
    aimed = {"GIT_DIR": ".git", "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": ".git/index"}
    project.moot.env |= {name: str(other.folder / path) for name, path in aimed.items()}
    project.create()
    task = project.do("echo a > a; git add a")
    project.moot.env = clean
    project.assert_record_matches_git([task])
    assert (state_of_checkout(other.folder), other.git("branch")) == (before, "* main")


def test_what_the_set_up_or_the_check_leaves_is_not_committed(project):
    project.commit({".gitignore": "node_modules/\n", "lock": "old\n"})
    project.write({"node_modules/lib": ""})
    setup = 'ln -sfn "$MOOT_CHECKOUT/node_modules" .; touch .installed; echo new > lock'
    check = "touch .coverage; mkdir -p __pycache__; touch __pycache__/a.pyc; test ! -e broken"
    project.create("--setup", setup, check=check)
    task = project.do(
        f"{check}; echo a > a; git add -A; if [ $RUN = 1 ]; then touch broken; else rm broken; fi"
    )
    assert task.attempts == 2
    assert project.git("diff", "--name-only", "main", "moot/night") == "a"
    project.moot("queue", "delete", "night")
    assert (project.folder / "node_modules" / "lib").exists()


@pytest.mark.parametrize(
    "script",
    [
        f"echo a > a; git add a; {COMMIT} -m One; echo b > b",
        f"git switch -qc side; echo a > a; git add a; {COMMIT} -m One; echo b > b",
        f"git switch -q moot/night; echo a > a; git add a; {COMMIT} -m One; echo b > b",
        "echo a > a; echo b > b; git update-index --assume-unchanged list; git rm --cached README",
        'echo a > a; echo b > b; touch "$(git rev-parse --git-dir)/index.lock"',
    ],
    ids=["commits", "switches", "commits-on-the-branch", "edits-its-index", "leaves-a-lock"],
)
@pytest.mark.slow
def test_the_files_are_taken_as_they_are_whatever_the_agent_does_with_git(project, script):
    project.create("--workers", "1")
    project.add("a", script)
    project.add("c", 'git status --porcelain > "$TASKS/status"; echo c > c')
    project.assert_record_matches_git(project.settle())
    assert (project.landed(), project.lines("status")) == (["Task a", "Task c"], [])
    assert project.files() == {".gitignore", "README", "list", "a", "b", "c"}


@pytest.mark.parametrize("move", ["switch -qc fix main", "reset -q --hard main", "reset -q main"])
@pytest.mark.slow
def test_an_agent_that_goes_back_to_an_older_commit_undoes_nothing_that_has_landed(project, move):
    project.create()
    project.do("echo a > a")
    assert project.do(f"git {move}; echo b > b", "b").size.files == 1
    assert project.files() == {".gitignore", "README", "list", "a", "b"}


@pytest.mark.slow
def test_one_tasks_ignored_files_are_saved_once_and_are_gone_for_the_next(project):
    project.create("--workers", "1")
    failed = project.do('mkdir deps; echo junk > deps/a; moot msg respond "$ID" --failed No; exit')
    assert failed.ignored == ("deps/",)
    project.do(": > .gitignore; mkdir -p deps; touch deps/b", "b")
    assert (project.files() & {"deps/a", "deps/b"}, len(project.saved("junk"))) == ({"deps/b"}, 1)


@pytest.mark.slow
def test_a_half_done_rebase_loses_no_commit_and_lands_no_marker(project):
    project.create("--workers", "1", "--attempts", "1")
    task = project.do(
        f"""[ $RUN = 1 ] || exit 1
        echo theirs > list; {COMMIT} -am Theirs; theirs=$(git rev-parse HEAD); git checkout -q HEAD^
        echo ours > list; {COMMIT} -am Ours
        echo 'a later commit' > later; git add .; {COMMIT} -m Later
        git -c user.name=Agent -c user.email=agent@example.com rebase $theirs"""
    )
    assert (task.state, project.landed()) == ("failed", [])
    assert "still have conflict markers: list" in project.prompt("a", 2)
    assert project.saved("a later commit")
    project.do("git status > status", "b")
    assert "rebase" not in project.git("show", "moot/night:status")


def test_odd_names_links_modes_and_nested_repositories_land_as_files(project):
    project.commit({"folder/inner": "", "file": ""})
    project.create(check="true")
    task = project.do(
        r"""rm -r folder file; touch folder; mkdir file; touch file/inner; ln -s nowhere link
        touch -- '-n *?' "$(printf 'new\nline')" ünï; chmod +x list
        git init -q crate; echo code > crate/code"""
    )
    odd = {"folder", "file/inner", "link", "-n *?", "new\nline", "ünï", "crate/code"}
    assert (task.state, project.files()) == ("done", {".gitignore", "README", "list", *odd})
    assert project.git("ls-tree", "moot/night", "list").startswith("100755")


def test_submodules_are_there_and_work_in_them_outlives_the_worktree(project, moot):
    library = Project(moot, "library")
    project.git("submodule", "--quiet", "add", str(library.folder), "vendor/lib")
    project.git("commit", "--quiet", "--message", "Add the library")
    before, submodule = state_of_checkout(project.folder), project.folder / "vendor" / "lib"
    project.create("--workers", "1", "--attempts", "1", check=f"test -e vendor/lib/list && {CHECK}")
    project.add("a", f"cd vendor/lib; echo committed > x; git add x; {COMMIT} -m X; exit 1")
    project.add("b", "test ! -e vendor/lib/x && echo edited > vendor/lib/y")
    project.add("c", "cp vendor/lib/y y; echo 'gitdir: /nowhere' > vendor/lib/.git")
    assert [task.state for task in project.settle()] == ["failed", "done", "done"]
    assert "warning" not in project.moot("queue", "delete", "night").json
    pointer = project.git("rev-parse", "moot/night:vendor/lib")
    assert project.git("show", f"{pointer}:y", folder=submodule) == "edited"
    assert "+committed" in project.git("log", "--glob=refs/moot", "--patch", folder=submodule)
    assert state_of_checkout(project.folder) == before


def test_a_user_with_no_identity_gets_moots_and_one_who_signs_is_not_prompted(project, moot):
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", moot.script("gpg", 'touch "$TASKS/prompted"; sleep 600'))
    project.git("config", "user.useConfigOnly", "true")
    project.create()
    project.do("echo a > a")
    project.git("config", "user.name", "The User")
    project.git("config", "user.email", "user@example.com")
    project.do("echo b > b", "b")
    assert project.git("log", "--format=%an", "main..moot/night").splitlines() == [
        "The User",
        "moot",
    ]
    assert not (project.tasks / "prompted").exists()


@pytest.mark.parametrize("is_remote", [False, True])
def test_git_lfs_files_are_whole_in_a_worktree_and_pointers_in_a_commit(project, moot, is_remote):
    need("git-lfs")
    project.git("lfs", "install", "--skip-repo")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old bytes"})
    project.git("init", "--quiet", "--bare", str(origin := moot.folder / "origin.git"))
    project.git("remote", "add", "origin", origin.as_uri())
    config = (project.folder / ".git" / "config").read_text()
    project.create(*["--remote", "origin"] * is_remote, check="grep -q 'old bytes' old.bin")
    task = project.do("cp old.bin new.bin; echo ' and new' >> new.bin")
    assert project.git("show", f"{task.commit}:new.bin").startswith("version https://git-lfs")
    assert (project.folder / ".git" / "config").read_text() == config
    store = origin if is_remote else project.folder / ".git"
    assert "old bytes and new\n" in {path.read_text() for path in store.glob("lfs/objects/*/*/*")}


@pytest.mark.slow
def test_a_queue_made_in_a_linked_worktree_of_a_sparse_checkout_has_all_its_files(project, moot):
    project.commit({"far/file": ""})
    project.git(
        "worktree", "add", "--quiet", "-b", "feature", str(linked := moot.folder / "linked")
    )
    project.git("sparse-checkout", "set", "near", folder=linked)
    project.moot.folder = linked
    assert project.create(check="test -e far/file").json["base"] == "feature"
    project.do("echo a > a")
    assert project.files() == {".gitignore", "README", "list", "far/file", "a"}


@pytest.mark.slow
def test_a_file_name_that_is_not_text_can_be_reported(project):
    project.create()
    task = project.do(r"""touch "$(printf 'caf\351.log')" "$(printf 'caf\351')" """)
    assert (task.size.files, task.ignored) == (1, (r"caf\udce9.log",))
    assert "caf\ufffd" in project.moot("queue", "diff", "night").json["text"]
