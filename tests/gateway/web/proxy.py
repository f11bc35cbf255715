"""An HTTPS proxy in front of the gateway, as a phone would reach it."""

import ssl
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import trio
import trustme


@contextmanager
def https_proxy(port):
    """Gives the proxy's origin."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    started = Future()

    async def relay(browser):
        with suppress(OSError):  # the daemon may be restarting
            gateway = await trio.open_tcp_stream("127.0.0.1", port)
            async with gateway, trio.open_nursery() as both_ways:
                both_ways.start_soon(_copy, browser, gateway, both_ways.cancel_scope)
                both_ways.start_soon(_copy, gateway, browser, both_ways.cancel_scope)

    async def serve():
        listeners = await trio.open_ssl_over_tcp_listeners(
            0, context, host="127.0.0.1", https_compatible=True
        )
        own_port = listeners[0].transport_listener.socket.getsockname()[1]
        with trio.CancelScope() as scope:
            started.set_result((own_port, trio.lowlevel.current_trio_token(), scope))
            await trio.serve_listeners(relay, listeners)

    thread = threading.Thread(target=trio.run, args=[serve])
    thread.start()
    own_port, token, scope = started.result()
    try:
        yield f"https://localhost:{own_port}"
    finally:
        token.run_sync_soon(scope.cancel)
        thread.join()


async def _copy(source, sink, scope):
    with suppress(trio.BrokenResourceError):
        async for data in source:
            await sink.send_all(data)
    scope.cancel()
