"""A leader and a standby, each on a machine of its own. Each test fails the leader in one way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from moot.gateway import connect_blocking
from moot.storage.errors import MootError
from tests.support.waiting import TIMEOUT, eventually

from .postgres import PASSWORD, Postgres, url_of
from .services import WITHOUT_THE_EPOCH_CHECK, Daemon, leader_and_standby


class Cluster(ExitStack):
    def __init__(self, network, folder):
        super().__init__()
        self.network, self._folder = network, folder
        self.in_the_background = self.enter_context(ThreadPoolExecutor()).submit
        self.primary = self.enter_context(Postgres(network.add("primary")))
        self.database = self.primary.new_database()
        self.url = self.primary.url(self.database)

    def add_a_replica(self):
        replica = Postgres(self.network.add("replica"), replica_of=self.primary)
        self.url = url_of(self.database, self.primary, self.enter_context(replica))
        return replica

    def daemon(self, name, role, host=None, **options):
        daemon = Daemon(self.network.add(name), self._folder, self.url, **options)
        if host:
            config = daemon.shell.home / "config.toml"
            config.write_text(config.read_text().replace(f'"{daemon.machine.address}"', host))
        self.enter_context(daemon)
        daemon.await_role(role)
        assert "Refused a token" not in daemon.output()  # it had its token before its socket
        return daemon

    def pair(self, **options):
        return self.daemon("one", "leader", **options), self.daemon("two", "standby", **options)

    def client(self, daemon):
        return self.enter_context(connect_blocking(daemon.shell.home))

    def backends(self, condition):
        sql = f"SELECT pid FROM pg_stat_activity WHERE application_name = 'moot' AND {condition}"
        return [pid for (pid,) in self.primary.sql(sql)]


@pytest.fixture
def cluster(network, tmp_path):
    with Cluster(network, tmp_path) as made:
        yield made


def why_it_refuses(daemon):
    with pytest.raises(MootError) as refusal:
        connect_blocking(daemon.shell.home)
    return refusal.value.message


def bodies(client):
    return [message.body for message in client.read("t", all=True).messages]


def test_a_leader_paused_in_a_transaction_commits_nothing_and_its_calls_go_on(cluster):
    old, new = cluster.pair()
    at_the_old, at_the_new = cluster.client(old), cluster.client(new)
    waiting = cluster.in_the_background(cluster.client(old).wait, ["later"])
    place = {"host": str(cluster.primary.folder), "port": cluster.primary.port}
    with psycopg.connect(**place, dbname=cluster.database, user="postgres") as blocker:
        blocker.execute("LOCK moot.messages IN SHARE MODE")
        writing = cluster.in_the_background(at_the_old.pub, "t", "in flight")
        eventually(lambda: cluster.backends("wait_event_type = 'Lock'"))
        old.pause()
    at_the_new.pub("t", "at the new")
    at_the_new.pub("later", "news")
    new.await_role("leader")
    old.resume()
    writing.result(TIMEOUT)
    assert waiting.result(TIMEOUT).status == "arrived"
    old.await_role("standby")
    assert sorted(bodies(at_the_old)) == ["at the new", "in flight"]

    new.kill()  # the same process leads again
    at_the_old.pub("t", "at the old")
    old.await_role("leader")
    assert len(bodies(at_the_old)) == 3


def test_without_the_epoch_check_a_deposed_leader_goes_on_committing(cluster):
    old, new = cluster.pair(program=WITHOUT_THE_EPOCH_CHECK)
    old.pause()
    new.await_role("leader")
    old.resume()
    cluster.client(old).pub("t", "after its time")
    old.await_role("leader")
    assert bodies(cluster.client(new)) == ["after its time"]


def test_a_leader_cut_off_from_the_database_says_so_and_comes_back_as_a_standby(cluster):
    old, new = cluster.pair()
    waiting = cluster.in_the_background(cluster.client(new).wait, ["t"])
    cluster.network.cut(old.machine, cluster.primary.machine)
    new.await_role("leader")
    old.await_role("standby")
    assert "PostgreSQL at" in old.shell("daemon", "status").json["trouble"]
    assert old.shell("rooms", code=1).error["code"] == "storage-unreachable"
    cluster.network.mend(old.machine, cluster.primary.machine)
    eventually(lambda: "leader" in old.shell("daemon", "status").json)
    cluster.client(old).pub("t", "mended")
    assert waiting.result(TIMEOUT).status == "arrived"

    cluster.network.cut(old.machine, new.machine)
    assert "cannot reach the leader on two" in old.shell("rooms", code=5).error["error"]
    assert eventually(lambda: leader_and_standby([old, new])) == (new, old)
    assert PASSWORD not in old.output() + new.output()


def test_what_no_replica_has_is_never_shown_and_a_promotion_loses_nothing(cluster):
    replica = cluster.add_a_replica()
    leader, standby = cluster.pair()
    writer, reader = cluster.client(standby), cluster.client(leader)
    writer.pub("t", "confirmed")
    # Or the indexer's commit could be the one in doubt, and the next write would never begin.
    eventually(lambda: not reader.search("confirmed").indexing)
    cluster.network.cut(cluster.primary.machine, replica.machine)
    writing = cluster.in_the_background(writer.pub, "t", "in doubt")

    def is_visible_on_the_primary():
        """PostgreSQL lets readers see a commit once its wait for the replica has been ended."""
        for pid in cluster.backends("wait_event = 'SyncRep'"):
            cluster.primary.sql(f"SELECT pg_terminate_backend({pid})")
        sql = "SELECT 1 FROM moot.messages WHERE body = 'in doubt'"
        return cluster.primary.sql(sql, database=cluster.database)

    eventually(is_visible_on_the_primary)
    reading = cluster.in_the_background(bodies, reader)
    leader.await_role("standby")
    # At first it may still name the connection that was ended.
    eventually(lambda: "synchronous replica" in why_it_refuses(leader))
    assert (writing.done(), reading.done()) == (False, False)

    cluster.primary.kill()
    replica.promote()
    writing.result(TIMEOUT)
    assert reading.result(TIMEOUT)[0] == "confirmed"
    assert bodies(reader) == ["confirmed", "in doubt"]
    eventually(lambda: leader_and_standby([leader, standby]))


def test_a_standby_finds_the_leader_by_the_database_or_says_what_is_missing(cluster):
    hidden = cluster.daemon("hidden", "leader", host='"127.0.0.1"')
    everywhere = cluster.daemon("everywhere", "standby", host='"0.0.0.0"')
    error = everywhere.shell("rooms", code=5).error["error"]
    assert "leader on hidden has no address for other machines" in error
    assert "[gateway] advertise" in error
    hidden.kill()
    everywhere.await_role("leader")
    hidden.start()
    hidden.await_role("standby")
    cluster.client(hidden).pub("t", "found")
    assert bodies(cluster.client(everywhere)) == ["found"]
