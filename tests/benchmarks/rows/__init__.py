"""Each row is a function that takes a `Bench` and yields the lines of the table."""

from . import (
    commands,
    crowds,
    growth,
    month,
    postgres,
    queues,
    rooms,
    searching,
    tails,
    throughput,
    views,
    waking,
)

ROWS = {
    row.__name__: row
    for row in (
        throughput.single,
        throughput.connections,
        throughput.direct,
        throughput.batch,
        throughput.fanout,
        postgres.postgres,
        postgres.failover,
        commands.cli,
        commands.mcp,
        commands.hook,
        waking.pager,
        waking.headless,
        waking.notice,
        rooms.room,
        queues.tasks,
        queues.timers,
        growth.idle,
        growth.scale,
        crowds.agents,
        crowds.queued,
        crowds.fairness,
        crowds.stampede,
        crowds.stalled,
        tails.prune,
        month.month,
        tails.replay,
        searching.search,
        searching.indexing,
        views.browse,
        views.web,
        views.crowded,
    )
}
