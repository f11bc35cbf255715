"""Bugs that the simulation has to catch, each with the promise that it breaks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from unittest.mock import patch

from attrs import evolve

from moot.actors import Exit
from moot.actors.api.methods import jail
from moot.actors.kernel.clock import Clock
from moot.actors.mail import page_entries
from moot.actors.runtime.live_runs import RunManager
from moot.actors.sessions import lifecycle
from moot.actors.streams.stream_actor import Feed
from moot.actors.supervisor.open_waits import DeletionWatches
from moot.actors.supervisor.process_watcher import ProcessWatcher
from moot.actors.wakes import wake_actor
from moot.actors.wakes.sweeper import Sweeper
from moot.storage import retention
from moot.storage.store import Store


class Bug(NamedTuple):
    plant: Callable
    breaks: int
    needs: Sequence[str] = ()  # the ingredients of a plan without which it does no harm
    likely_seed: int = 0  # tried first, which saves a search for as long as it catches the bug


def commits_are_not_synced():
    begin = Store.begin

    def begin_without_sync(store, *times):
        store._database.rows("PRAGMA synchronous = NORMAL")
        begin(store, *times)

    return patch.object(Store, "begin", begin_without_sync)


def keys_are_forgotten_at_a_restart():
    for_writing = Store.for_writing

    def forgetful(path, vfs=None):
        store = for_writing(path, vfs)
        store._database.rows("DELETE FROM keys")
        return store

    return patch.object(Store, "for_writing", forgetful)


def a_subscriber_gets_only_the_first_message_of_a_batch():
    fetch = Feed._fetch

    async def fetch_one(feed):
        shared = await fetch(feed)
        return type(shared)(evolve(shared.batch, messages=shared.batch.messages[:1]))

    return patch.object(Feed, "_fetch", fetch_one)


def a_failed_run_has_read_its_prompt():
    def judge(*args, **kwargs):
        return lifecycle.classify_exit(*args, **kwargs)._replace(mail_was_read=True)

    return patch("moot.actors.wakes.runs.classify_exit", judge)


def wakes_are_not_recovered_from_the_store():
    return patch.object(Sweeper, "_has_work", lambda *_: False)


def a_run_is_taken_for_lost_at_a_restart():
    async def lost(launch):
        return Exit(1, started=False)

    attend = RunManager._await_exit

    async def never_rejoin(keeper, method, carry_out, watch):
        await attend(keeper, method, lost if method == "rejoin" else carry_out, watch)

    return patch.object(RunManager, "_await_exit", never_rejoin)


def deadlocks_go_unnoticed():
    return patch.object(wake_actor, "cycle_to_break", lambda *_: [])


def bodies_are_not_quoted():
    return patch.object(page_entries, "quoted", lambda body: body)


def a_stopped_run_has_read_its_prompt():
    def judge(mode, intent, exit):
        return lifecycle.classify_exit(mode, intent, evolve(exit, prompt_taken=True))

    return patch("moot.actors.wakes.runs.classify_exit", judge)


def a_deletion_ends_no_wait():
    return patch.object(DeletionWatches, "announce", lambda *_: None)


def requests_outlive_their_target():
    return patch("moot.actors.sessions.state_changes.cancel_requests_to", lambda *_, **__: None)


def timers_follow_the_wall_clock():
    return patch.object(Clock, "now", lambda clock: clock.wall() + clock.drift)


def a_death_goes_unnoticed():
    return patch.object(ProcessWatcher, "has_died", lambda *_: False)


def a_released_notice_loses_its_thread():
    to_message = jail._to_message
    return patch.object(jail, "_to_message", lambda *args: evolve(to_message(*args), thread_id=""))


def a_rejected_notice_stays():
    return patch("moot.storage.jail.Jail.reject", lambda *_: None)


def retention_spares_closed_questions():
    return patch.object(retention, "_OLDEST", retention._OLDEST.replace("'pending'", "status"))


def retention_takes_open_questions():
    return patch.object(retention, "_OLDEST", retention._OLDEST.replace("'pending'", "''"))


def notification_during_a_read_is_forgotten():
    alert = wake_actor.WakeActor._notify_possible_deadlock

    def forgetful(actor, waits):  # this is the first thing that it does after its read
        actor.mailbox._is_notified = False
        alert(actor, waits)

    return patch.object(wake_actor.WakeActor, "_notify_possible_deadlock", forgetful)


PLANTED = [
    Bug(commits_are_not_synced, breaks=1, needs=["restarts"], likely_seed=4),
    Bug(keys_are_forgotten_at_a_restart, breaks=2, needs=["restarts"], likely_seed=4),
    Bug(a_subscriber_gets_only_the_first_message_of_a_batch, breaks=3, likely_seed=1),
    Bug(a_failed_run_has_read_its_prompt, breaks=4, needs=["runs"], likely_seed=10),
    Bug(
        wakes_are_not_recovered_from_the_store,
        breaks=5,
        needs=["restarts", "mail"],
        likely_seed=501,
    ),
    Bug(a_run_is_taken_for_lost_at_a_restart, breaks=5, needs=["restarts"], likely_seed=9),
    Bug(deadlocks_go_unnoticed, breaks=6, likely_seed=10),
    Bug(bodies_are_not_quoted, breaks=7, likely_seed=1),
    Bug(a_stopped_run_has_read_its_prompt, breaks=4, needs=["control"], likely_seed=29),
    Bug(a_deletion_ends_no_wait, breaks=6, needs=["deletions"], likely_seed=1),
    Bug(requests_outlive_their_target, breaks=6, needs=["deletions", "requests"], likely_seed=4),
    Bug(timers_follow_the_wall_clock, breaks=6, needs=["clock", "runs"], likely_seed=302),
    Bug(a_death_goes_unnoticed, breaks=6, needs=["pids"], likely_seed=15),
    Bug(a_released_notice_loses_its_thread, breaks=1, needs=["jail"], likely_seed=11),
    Bug(a_rejected_notice_stays, breaks=2, needs=["jail"], likely_seed=10),
    Bug(retention_spares_closed_questions, breaks=3, needs=["pruning", "requests"], likely_seed=65),
    Bug(
        retention_takes_open_questions,
        breaks=1,
        needs=["pruning", "requests", "control"],
        likely_seed=16,
    ),
    Bug(
        notification_during_a_read_is_forgotten,
        breaks=5,
        needs=["slow-reads", "mail"],
        likely_seed=1240,
    ),
]
