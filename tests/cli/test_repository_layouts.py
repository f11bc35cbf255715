"""Each layout that git can make is in the right project. Real git makes them all."""

import subprocess

import pytest

from moot.actors.api.lookup import project_at
from moot.actors.base.repositories import repository_of
from moot.storage.records import Project
from tests.support.repositories import git, in_folder


def start(folder, *flags):
    git(folder.parent, "init", "--quiet", *flags, folder)
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Start")
    return folder


def add_worktree(checkout, folder):
    git(checkout, "worktree", "add", "--quiet", "--detach", folder)
    return folder


def submodule(checkout, *words):
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "--quiet", *words)


def ordinary(top):
    return start(top / "shop")


def separate_git_dir(top):
    return start(top / "shop", "--separate-git-dir", top / "elsewhere.git")


def dot_bare(top):
    git(top, "clone", "--quiet", "--bare", start(top / "origin"), top / "shop" / ".bare")
    (top / "shop" / ".git").write_text("gitdir: ./.bare\n")
    return add_worktree(top / "shop", top / "shop" / "main")


def bare(top):
    git(top, "clone", "--quiet", "--bare", start(top / "origin"), top / "shop.git")
    return add_worktree(top / "shop.git", top / "main")


def with_a_submodule_and_a_worktree(top, layout):
    main = layout(top)
    submodule(main, "add", start(top / "library"), "vendor/my lib")
    git(main, "commit", "--quiet", "--message", "Add the library")
    submodule(linked := add_worktree(main, top / "fix"), "update", "--init")
    return main, linked


def project_in(moot, folder):
    return in_folder(moot, folder)("project", "list").json["current"]


@pytest.mark.parametrize("layout", [ordinary, separate_git_dir, dot_bare, bare])
@pytest.mark.slow_after_first
def test_a_project_covers_every_worktree_and_the_submodules_in_them(moot, layout):
    main, linked = with_a_submodule_and_a_worktree(moot.folder, layout)
    assert in_folder(moot, main)("project", "init").json["name"] == "shop"
    assert in_folder(moot, linked)("project", "init").json["name"] == "shop"
    libraries = [main / "vendor/my lib", linked / "vendor/my lib"]
    libraries += [add_worktree(each, moot.folder / f"lib{n}") for n, each in enumerate(libraries)]
    assert {project_in(moot, folder) for folder in (main, linked, *libraries)} == {"shop"}
    assert project_in(moot, moot.folder / "library") == "default"

    in_folder(moot, libraries[1])("project", "init", "lib")
    assert {project_in(moot, folder) for folder in libraries} == {"lib"}
    assert project_in(moot, linked) == "shop"


@pytest.mark.parametrize(
    ("layout", "git_dir"), [(separate_git_dir, "elsewhere.git"), (dot_bare, "shop/.bare")]
)
def test_projects_at_the_git_folder_and_at_the_top_each_keep_their_folders(moot, layout, git_dir):
    linked, top = add_worktree(layout(moot.folder), moot.folder / "fix"), moot.folder / "shop"
    moot.client().init_project(str(moot.folder / git_dir), "trees")
    assert (project_in(moot, top), project_in(moot, linked)) == ("trees", "trees")
    # An earlier release let a person register both.
    both = [Project("top", str(top), ""), Project("trees", str(moot.folder / git_dir), "")]
    found = [project_at(both, str(folder), repository_of(str(folder))) for folder in (top, linked)]
    assert found == ["top", "trees"]


@pytest.mark.parametrize(
    "script",
    [
        "mkdir .git",
        "touch .git",
        "ln -s nowhere .git",
        "mkdir -p .git/objects .git/refs",
        "mkdir -p .git/objects .git/refs; echo nonsense > .git/HEAD",
        "mkdir .git; echo 'ref: refs/heads/main' > .git/HEAD",
        "echo 'gitdir: /nowhere' > .git",
        "git init -q; git config core.preferSymlinkRefs true; git symbolic-ref HEAD refs/heads/x",
        "git init -q --object-format=sha256",
    ],
)
@pytest.mark.parametrize("is_in_a_repository", [False, True])
def test_a_dot_git_counts_only_if_git_accepts_it(tmp_path, script, is_in_a_repository):
    if is_in_a_repository:
        git(tmp_path, "init", "--quiet")
    (folder := tmp_path / "outer" / "inner").mkdir(parents=True)
    subprocess.run(script, shell=True, cwd=folder.parent, check=True)
    ask = ["git", "rev-parse", "--show-toplevel"]
    top = subprocess.run(ask, cwd=folder, capture_output=True, text=True).stdout.strip()
    assert repository_of(str(folder)) == top
