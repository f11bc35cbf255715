"""A check sees the commit that would land, and nothing else that could make it pass."""

import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.coding import state_of_checkout

pytestmark = pytest.mark.slow_after_first

PROJECT = {
    "src/shop/__init__.py": "",
    "src/shop/prices.py": "VALUE = 1\n",
    "check.py": "from shop.prices import VALUE\nassert VALUE == 1\n",
    ".gitignore": ".venv/\n*.egg-info/\n__pycache__/\n",
}
# The first makes setuptools add a path, and the second an import hook.
LAYOUTS = {
    "path": '[tool.setuptools.packages.find]\nwhere = ["src"]\n',
    "hook": '[tool.setuptools]\npackages = ["shop"]\npackage-dir = {shop = "src/shop"}\n',
}
BREAKAGES = {
    "changed": "echo 'VALUE = 2' > src/shop/prices.py",
    "deleted": "rm src/shop/prices.py",
    "renamed": "mv src/shop src/store",
}
INSTALL = "python -m pip install --quiet --no-index --no-build-isolation --no-deps --editable ."


def assert_only_the_harmless_change_lands(project, *flags, check, breakages=BREAKAGES):
    project.create("--attempts", "1", "--workers", "2", *flags, check=check)
    for name, script in breakages.items():
        project.add(name, script)
    project.add("harmless", "echo 'OTHER = 2' > other.py")
    causes = [task.cause for task in project.settle()]
    assert [("The check failed" in cause) for cause in causes] == [*[True] * len(breakages), False]
    assert project.landed() == ["Task harmless"]


def install_in_a_virtualenv(project, layout, folder):
    """It borrows pip and setuptools from the tests' own environment."""
    metadata = '[project]\nname = "shop"\nversion = "1"\n'
    project.commit(PROJECT | {"pyproject.toml": metadata + LAYOUTS[layout]})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "tools.pth").write_text(str(Path(find_spec("pip").origin).parents[1]))
    env = project.moot.env
    env |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{env['PATH']}"}
    subprocess.run(INSTALL, shell=True, cwd=project.folder, env=env, check=True)
    scripts = {"tool": "exec(open('check.py').read())", "pip": "import pip; exit(pip.main())"}
    for name, code in scripts.items():
        (folder / "bin" / name).write_text(f"#!{folder}/bin/python\n{code}\n")
        (folder / "bin" / name).chmod(0o755)


@pytest.mark.parametrize(
    ("layout", "place", "check"),
    [
        ("path", ".venv", "tool"),
        ("hook", "../venv", "PYTHONPATH=. python check.py"),
        ("hook", ".venv", "{venv}/bin/python check.py"),
    ],
)
@pytest.mark.slow
def test_a_package_installed_in_editable_mode_is_the_worktrees(project, layout, place, check):
    install_in_a_virtualenv(project, layout, venv := (project.folder / place).resolve())
    assert_only_the_harmless_change_lands(project, check=check.format(venv=venv))


@pytest.mark.slow
def test_a_set_up_that_installs_leaves_the_users_virtualenv_alone(project):
    install_in_a_virtualenv(project, "path", project.folder / ".venv")
    before = state_of_checkout(project.folder)
    breakage = {"changed": BREAKAGES["changed"]}
    assert_only_the_harmless_change_lands(
        project, "--setup", INSTALL, check="tool", breakages=breakage
    )
    assert state_of_checkout(project.folder) == before


@pytest.mark.parametrize(
    ("included", "setup", "check"),
    [
        ("", "{venv}/bin/" + INSTALL, "PYTHONPATH=. {venv}/bin/tool"),
        (".venv", INSTALL.replace("python -m ", ".venv/bin/"), ".venv/bin/tool"),
        ("", "true", ". .venv/bin/activate && PYTHONPATH=. tool"),
    ],
)
@pytest.mark.slow
def test_a_virtualenv_that_is_not_active_has_a_stand_in_too(project, included, setup, check):
    inactive = dict(project.moot.env)
    install_in_a_virtualenv(project, "path", venv := project.folder / ".venv")
    project.moot.env = inactive
    project.write({".worktreeinclude": included})
    before, breakage = state_of_checkout(project.folder), {"changed": BREAKAGES["changed"]}
    setup, check = setup.format(venv=venv), check.format(venv=venv)
    assert_only_the_harmless_change_lands(
        project, "--setup", setup, check=check, breakages=breakage
    )
    assert state_of_checkout(project.folder) == before
    assert ".venv" not in project.files()


@pytest.mark.slow
def test_what_was_built_from_a_file_that_has_gone_does_not_help_the_check(project):
    project.commit({".gitignore": "dist/\n", "src/util": "", "src/main": ". dist/util\n"})
    build = 'test -d dist || echo cold >> "$TASKS/builds"; mkdir -p dist; cp src/* dist'
    project.create("--workers", "1", "--attempts", "1", check=f"{build}; sh -e dist/main")
    assert project.do("echo : > src/util").commit
    assert project.lines("builds") == ["cold"]
    assert "The check failed" in project.do("rm src/util", "b").cause


def test_paths_in_variables_and_in_the_check_lead_to_the_worktree(project, moot):
    project.commit({"bin/lint": "#!/bin/sh\n", "lib/a": "", "data/b": "", "tests/c": ""} | PROJECT)
    (project.folder / "bin" / "lint").chmod(0o755)
    project.git("commit", "--quiet", "--all", "--message", "Make it executable")
    (alias := moot.folder / "alias").symlink_to(project.folder)
    env = project.moot.env
    env |= {"PATH": f"{alias}/bin:{env['PATH']}", "PYTHONPATH": f"/nowhere:{project.folder}/src"}
    env |= {"FLAGS": f"-x --lib={project.folder}/lib", "DATA": f"{project.folder}/data/b"}
    check = f'lint && python3 check.py && ls ${{FLAGS#*=}}/a "$DATA" {project.folder}/tests/c'
    removals = {name: f"rm -r {name}" for name in ("bin", "lib", "data", "tests")}
    breakages = removals | {"changed": BREAKAGES["changed"]}
    assert_only_the_harmless_change_lands(project, check=check, breakages=breakages)
    assert f"{project.runs('harmless')[0][1]}/tests/c" in project.prompt("harmless")


@pytest.mark.slow
def test_a_file_that_git_ignores_does_not_help_the_check_and_comes_back_for_the_repair(project):
    project.create(check="test ! -e uses || test -e deps/helper")
    task = project.do(
        """if [ $RUN = 1 ]; then touch uses; mkdir deps; echo helper > deps/helper
        else git add --force deps/helper; fi"""
    )
    assert "the check ran without them: deps/" in project.prompt("a", 2)
    assert (task.attempts, project.git("show", "moot/night:deps/helper")) == (2, "helper")


@pytest.mark.slow
def test_a_workers_patch_to_the_dependencies_or_to_a_cache_does_not_help_the_check(project):
    project.commit({".gitignore": "deps/\nbuild/\n"})
    setup = "test -d deps || { mkdir deps; echo strict > deps/lib; }"
    check = "mkdir -p build; touch build/warm; test ! -e uses || grep -rq lenient deps build"
    patches = {name: f"touch uses; echo lenient > {name}/lib" for name in ("deps", "build")}
    assert_only_the_harmless_change_lands(project, "--setup", setup, check=check, breakages=patches)


@pytest.mark.slow
def test_bytecode_from_an_earlier_check_does_not_hide_a_change(project):
    project.commit({"shop.py": "VALUE = 1\n", ".gitignore": "__pycache__/\n"})
    in_one_second = "touch -d 2020-01-01 shop.py"
    check = f"{in_one_second}; python3 -c 'import shop; assert shop.VALUE == 1'"
    breakage = {"changed": "echo 'VALUE = 2' > shop.py"}
    assert_only_the_harmless_change_lands(project, check=check, breakages=breakage)


def test_two_changes_that_pass_alone_do_not_both_land_if_they_fail_together(project):
    project.create("--attempts", "1", check="! { test -e left && test -e right; }")
    project.add("a", "signal a; wait_for b; touch left")
    project.add("b", "signal b; wait_for a; touch right")
    assert sorted(task.state for task in project.settle()) == ["done", "failed"]
    assert len(project.files() & {"left", "right"}) == 1


@pytest.mark.slow
def test_a_package_that_a_worker_installs_does_not_help_the_check(project):
    install_in_a_virtualenv(project, "path", project.folder / ".venv")
    install = 'cd "$VIRTUAL_ENV"/lib/*/site-packages && touch extra.py; cd -'
    breakage = {"undeclared": f"{install}; echo 'import extra' >> check.py; tool || exit 1"}
    assert_only_the_harmless_change_lands(project, check="tool", breakages=breakage)
