"""moot as a user gets it: installed outside the checkout."""

import os
import shutil

import pytest

from tests.support.needs import need

from .installing import PROJECT, ROOT, install_from_git, install_from_wheel, run

LAYERS = ("storage", "actors", "gateway", "cli")

HOST = """
import cli, storage, trio
from moot.actors import open_runtime
from moot.gateway import serve

async def main():
    async with open_runtime("home") as moot, serve(moot):
        await trio.run_process(["moot", "msg", "pub", "-t", "news", "hello"], capture_stdout=True)
        [message] = (await moot.read("news")).messages
        print(cli.WHOSE, storage.WHOSE, message.body)

trio.run(main)
"""


def files_under(folder):
    files = (path for layer in LAYERS for path in (folder / layer).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder))
        for path in files
        if path.suffix != ".pyc" and not path.name.startswith(".")
    }


def ships_every_file_and_nothing_else(installed):
    shipped = files_under(installed.packages / "moot")
    assert shipped == files_under(ROOT)
    assert {f"{layer}/py.typed" for layer in LAYERS} <= shipped
    assert "gateway/web/static/index.html" in shipped
    ours = {
        path.name.partition("-")[0]
        for path in installed.packages.iterdir()
        if not path.is_symlink()
    }
    assert ours - {"__pycache__"} == {PROJECT["project"]["name"]}


def runs_the_demo(installed, options):
    demo = shutil.copy(ROOT / "docs" / "examples" / "demo.py", options["cwd"])
    assert "tester  answers: All 212 tests pass." in run(installed.python, demo, **options)


def embeds_beside_modules_named_like_its_layers(installed, options):
    folder = options["cwd"]
    (folder / "host.py").write_text(HOST)
    for name in LAYERS:
        (folder / f"{name}.py").write_text(f"WHOSE = 'my-{name}'")
    assert run(installed.python, "host.py", **options) == "my-cli my-storage hello\n"


# One test for each way in, since workers that run side by side would each repeat a shared install.
@pytest.mark.timeout(300)
@pytest.mark.parametrize("install", [install_from_wheel, install_from_git])
@pytest.mark.slow
def test_an_installed_moot_is_whole_runs_the_demo_and_embeds(moot, install):
    need("git")
    installed = install(moot.folder)
    path = os.pathsep.join([str(installed.bin), os.defpath])
    options = {"env": moot.with_env(PATH=path).env, "cwd": moot.folder}

    ships_every_file_and_nothing_else(installed)
    embeds_beside_modules_named_like_its_layers(installed, options)
    runs_the_demo(installed, options)
