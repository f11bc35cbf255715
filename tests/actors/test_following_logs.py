import trio

from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of


async def test_a_follower_is_woken_by_the_output_itself(runtime, nursery):
    session = await runtime.new_session("w")
    log = SessionLog(services_of(runtime).home, session.id)

    async def print_later():
        await trio.sleep(1.2345)
        log.append(b"a line\n")

    began = trio.current_time()
    nursery.start_soon(print_later)
    assert (await runtime.logs("w", wait=True)).text == "a line\n"
    # A poll would have had to let the virtual clock move on.
    assert round(trio.current_time() - began, 6) == 1.2345


async def test_a_tail_starts_near_the_end_also_of_a_log_in_several_segments(runtime):
    session = await runtime.new_session("w")
    assert (await runtime.logs("w", tail=5)).text == ""
    log = SessionLog(services_of(runtime).home, session.id)
    for data in (b"x" * (1 << 20), b"end"):
        log.append(data)
    output = await runtime.logs("w", tail=5)
    assert (output.text, output.offset) == ("xxend", (1 << 20) + 3)
