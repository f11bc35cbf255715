"""Nothing that the set-up has made, or that leads to the user's checkout, makes a check pass."""

import pytest

from tests.support.coding import state_of_checkout

FILES = {
    "src/value": "good\n",
    "requirements.txt": "left-pad\n",
    ".gitignore": "dist\nnode_modules\n.env\n",
}
INSTALL = 'mkdir node_modules; cp requirements.txt node_modules; echo >> "$TASKS/installs"'
SPOIL = "echo bad > src/value"


def assert_only_the_harmless_change_lands(project, setup, check, breakage):
    project.create("--attempts", "1", "--workers", "1", "--setup", setup, check=check)
    project.add("harmless", "touch other")
    project.add("breaks", breakage)
    harmless, breaks = project.settle()
    assert (bool(harmless.commit), "The check failed" in breaks.cause) == (True, True)


@pytest.mark.parametrize(
    ("setup", "breakage"),
    [
        ("test -d dist || cp -r src dist", SPOIL),
        ("mkdir -p dist; cp -r src/. dist", "mv src/value src/renamed"),
        (f"test -d node_modules || {{ {INSTALL}; cp -r src dist; }}", SPOIL),
    ],
)
@pytest.mark.slow
def test_what_the_set_up_built_from_other_files_does_not_help_the_check(project, setup, breakage):
    project.commit(FILES)
    assert_only_the_harmless_change_lands(project, setup, "grep good dist/value", breakage)


def test_dependencies_stay_until_their_list_changes(project):
    project.commit(FILES)
    setup, check = f"test -d node_modules || {{ {INSTALL}; }}", "grep -r left-pad node_modules"
    assert_only_the_harmless_change_lands(project, setup, check, "echo > requirements.txt")
    assert len(project.lines("installs")) == 2


@pytest.mark.parametrize(
    ("setup", "check"),
    [
        ('ln -sfn "$MOOT_CHECKOUT/src" dist', "grep good dist/value"),
        ('ln -sf "$MOOT_CHECKOUT/.env" .', '. ./.env; grep good "$SOURCES/value" && ls "$DATA"'),
    ],
)
@pytest.mark.slow
def test_a_link_or_a_setting_that_leads_to_the_checkout_leads_to_the_worktree(
    project, setup, check
):
    project.commit(FILES)
    project.write({".env": f"SOURCES={project.folder}/src\nDATA={project.folder}/data", "data": ""})
    before = state_of_checkout(project.folder)
    assert_only_the_harmless_change_lands(project, setup, check, SPOIL)
    assert state_of_checkout(project.folder) == before


def test_borrowed_dependencies_are_refused_if_they_lead_to_the_checkouts_own_code(project):
    project.commit(FILES)
    project.write({"node_modules/left-pad/index.js": ""})
    (own := project.folder / "node_modules" / "shop").symlink_to("../src")
    borrow = ("--setup", 'ln -sfn "$MOOT_CHECKOUT/node_modules" node_modules')
    detail = project.create(*borrow, check="true", code=4).json["baseline"]["detail"]
    assert f"node_modules/shop leads to {project.folder}/src" in detail
    own.unlink()
    project.create(*borrow, check="test -e node_modules/left-pad")
