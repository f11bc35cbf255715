import pytest

from moot.actors.config.settings import load_config
from tests.support.helpers import configure, refused


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_config(str(tmp_path / "config.toml"))

    return load


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[messages]\nmax_age = "soon"', "messages.max_age: 'soon' is not a duration"),
        ('[messages]\nmax_age = "-1h"', "messages.max_age"),
        ("[messages]\nmax_age = 30", "messages.max_age: Expected text"),
        ("[messages]\nmax_per_stream = -1", "messages.max_per_stream: -1 is negative"),
        ("[messages]\nmax_agee = 1", "messages.max_agee: Unknown key"),
        ("[mesages]", "mesages: Unknown key"),
        ("messages = 1", "messages: Expected a table"),
        ("[messages]\nconversation_page_size = 2001", "conversation_page_size .2001. is above"),
        ("[messages]\nconversation_page_size = 0", "conversation_page_size"),
        ("[messages]\nconversation_max_limit = 100001", "conversation_max_limit.*100000"),
        ("[messages]\njail_list_limit = 100001", "jail_list_limit.*100000"),
        ("[messages]\nsubscriber_buffer = 65537", "subscriber_buffer.*65536"),
        ('[messages]\nbusy_timeout = "6m"', "busy_timeout.*1ms and 5m"),
        ('[messages]\nbusy_timeout = "0"', "busy_timeout"),
        ('[jail]\ntrusted_authors = "me"', "jail.trusted_authors: Expected a list"),
        ('[agents.x]\nresume = ["x"]', "agents.x.command"),
        (
            '[agents.x]\ncommand = ["x"]\nconversation_pattern = "("',
            "agents.x.conversation_pattern",
        ),
        ('[gateway]\norigins = ["laptop.example"]', "gateway.origins: .*is not an origin"),
        ("[messages", "line 1|end of document"),
    ],
)
def test_a_bad_setting_is_refused_by_name(load, text, cause):
    with refused("bad-config", cause):
        load(text)


def test_defaults_and_clamping(load):
    messages = load('[messages]\nconversation_max_limit = 100\nbusy_timeout = ""').messages
    assert (messages.page_size, messages.busy_seconds) == (100, 5)
    assert load("").messages.page_size == 500


def test_a_file_saved_on_windows_reads_the_same(load):
    text = '[messages]\nmax_age = "1d12h"\n'
    assert load(text.replace("\n", "\r\n"), "utf-8-sig") == load(text) != load("")
    with refused("bad-config", "not UTF-8"):
        load(text, "utf-16")


async def test_a_reload_names_what_needs_a_restart_and_a_bad_one_changes_nothing(runtime):
    text = "[messages]\nsubscriber_buffer = 8\nmax_per_stream = 9\n[gateway]\nport = 7400"
    reloaded = await configure(runtime, text)
    assert reloaded.needs_restart == ("messages.subscriber_buffer", "gateway.port")
    with refused("bad-config"):
        await configure(runtime, "[messages]\nmax_per_stream = 1\nnope = 1")
    messages = (await runtime.config()).config["messages"]
    assert (messages["subscriber_buffer"], messages["max_per_stream"]) == (64, 9)
