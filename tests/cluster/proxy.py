"""Stands between moot and a scratch server, to delay, hold or cut what moot sends."""

import select
import socket
import threading
import time
from contextlib import suppress

from tests.support.waiting import TIMEOUT


class Trap:
    """Catches the first request that has its mark, until it is released.

    With `loses_the_answer` the server gets the request, and moot only a closed connection.
    """

    def __init__(self, mark, *, loses_the_answer=False):
        self.mark = mark.encode()
        self.loses_the_answer = loses_the_answer
        self.has_caught = threading.Event()
        self.released = threading.Event()


class Proxy:
    """It adds `delay` seconds to each round trip. `requests` has what each one sent."""

    def __init__(self, server, delay=0):
        self.requests = []
        self._server = server
        self._delay = delay
        self._traps = []
        self._threads = []
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]

    def __enter__(self):
        self._start(self._accept)
        return self

    def __exit__(self, *_):
        for trap in self._traps:
            trap.released.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def url(self, database):
        return self._server.url(database).replace(f":{self._server.port}/", f":{self._port}/")

    def trap(self, mark, **options):
        self._traps.append(trap := Trap(mark, **options))
        return trap

    def _start(self, work, *arguments):
        self._threads.append(thread := threading.Thread(target=work, args=arguments))
        thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server.port))
                self._sockets += [client, server]
                self._start(self._relay, client, server)

    def _relay(self, client, server):
        with client, server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                [source, *_], _, _ = select.select([client, server], [], [])
                if not (data := source.recv(1 << 20)):
                    return
                if source is server:
                    client.sendall(data)
                elif not self._pass_on(data, server):
                    return

    def _pass_on(self, request, server):
        self.requests.append(request)
        time.sleep(self._delay)
        for trap in self._traps:
            if trap.mark in request and not trap.has_caught.is_set():
                trap.has_caught.set()
                if trap.loses_the_answer:
                    server.sendall(request)
                    server.recv(1)
                    return False
                trap.released.wait(TIMEOUT)
        server.sendall(request)
        return True
