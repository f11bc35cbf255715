"""A connection that sends many statements in one round trip, each prepared once.

It drives libpq's pipeline through `psycopg.pq`, since a cursor for each statement costs more than
the server takes to run it.
"""

import os
import re
import select
import socket
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, cycle
from types import NoneType
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import Diagnostic
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import IntLoader

from ..database import Bindings, Row
from ..errors import StorageError
from ..secrets import Credentials
from . import errors
from .dialect import template_of

_MOST_PREPARED = 1000
# With these a dead connection shows within about five seconds. The URL may set others.
_DEFAULTS = {
    "application_name": "moot",
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
_SECRET_OPTIONS = ("sslpassword", "oauth_client_secret", "scram_client_key")
# A flag has no type of its own, so that it suits a column of booleans or of numbers.
_TYPES = {bool: 0, bytes: 17, int: 20, str: 25, float: 701, NoneType: 25}
_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    bool: b"%d".__mod__,
    bytes: lambda value: b"\\x" + value.hex().encode(),
    int: b"%d".__mod__,
    # PostgreSQL stores no NUL. No caller may send one, but a run's last output may have some.
    str: lambda value: value.replace("\0", "\ufffd").encode(),
    float: b"%r".__mod__,
    NoneType: lambda _: None,
}

Shape = tuple[str, tuple[type, ...]]


class Statement(NamedTuple):
    """A statement's SQL with the types of its values, and those values encoded for the server."""

    shape: Shape
    values: list[bytes | None]


def statement(sql: str, bindings: Bindings = ()) -> Statement:
    """Encode the bindings in the order in which the translated SQL takes them."""
    given: Any = bindings
    values = [given[key] for key in template_of(sql).keys]
    kinds: tuple[type, ...] = tuple(map(type, values))
    return Statement((sql, kinds), [_ENCODERS[type(value)](value) for value in values])


class Address:
    """A database's URL. Only its `name`, which has no password, may be shown."""

    def __init__(self, url: str) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except psycopg.Error:  # its message would quote the URL
            given = None
        # With a bare @ or / in the password, libpq takes part of it for something that errors show.
        if given is None or not re.fullmatch(r"\w+://([^@/]*@)?[^@]*(\?[^@]*=[^/]*)?", url):
            raise StorageError(
                "bad-config",
                "[storage] url is not a URL such as postgresql://USER:PASSWORD@HOST/DATABASE. "
                "Check its parameters, and percent-encode any @, / or % in the password.",
            )
        hosts = given.get("host", "")
        primary = {"target_session_attrs": "read-write"} if "," in hosts else {}
        self.options: dict[str, Any] = _DEFAULTS | primary | given | {"client_encoding": "UTF8"}
        self.credentials = Credentials()
        self.name = f"PostgreSQL at {hosts or 'localhost'}/{given.get('dbname', '')}"

    def note_login(self, connection: psycopg.Connection[Any]) -> None:
        """Record the credentials that libpq found in the URL, a variable or a file."""
        wire = connection.pgconn
        used = {option.keyword.decode(): os.fsdecode(option.val or b"") for option in wire.info}
        secrets = [self.options.get("password"), *map(used.get, _SECRET_OPTIONS)]
        if wire.used_password:  # otherwise a PGPASSWORD is for some other database
            secrets.append(os.fsdecode(wire.password))
        variables = {"PGSERVICE": used["service"]}
        if wire.ssl_in_use:
            variables |= {"PGSSLCERT": used["sslcert"], "PGSSLKEY": used["sslkey"]}
        self.credentials = Credentials(
            {*self.credentials.secrets, *filter(None, secrets)},
            {*self.credentials.variables, *(pair for pair in variables.items() if pair[1])},
        )

    def try_first(self, host: str, port: int) -> None:
        """Put a server first in the list, so that a dead primary delays only one connection."""
        hosts: list[str] = self.options.get("host", "").split(",")
        ports: list[str] = self.options.get("port", "").split(",")
        servers = list(zip(hosts, cycle(ports)))
        servers.sort(key=lambda server: server not in ((host, str(port)), (host, "")))
        if "hostaddr" not in self.options and len(servers) > 1:
            hosts_and_ports = map(",".join, zip(*servers, strict=True))
            self.options = self.options | dict(zip(("host", "port"), hosts_and_ports, strict=True))


class Connection:
    """One libpq connection. It fails after `timeout` seconds of silence, unless that is None."""

    def __init__(self, address: Address, timeout: float | None) -> None:
        try:
            self._connection = psycopg.connect(**address.options, autocommit=True)
        except psycopg.Error as error:
            raise errors.not_connected(address.name, error) from None
        address.try_first(self._connection.info.host, self._connection.info.port)
        address.note_login(self._connection)
        self._connection.add_notice_handler(self._on_notice)
        self._is_unconfirmed = False
        self.timeout = timeout
        self._name = address.name
        self._wire = self._connection.pgconn
        self._wire.enter_pipeline_mode()
        self._socket = socket.socket(fileno=os.dup(self._wire.socket))
        self._connection.adapters.register_loader("numeric", IntLoader)  # the sum of integers
        self._loader = Transformer(self._connection)
        self._prepared: dict[Shape, bytes] = {}
        self._numbers = count()
        self._has_unread_rollback = False

    @property
    def is_closed(self) -> bool:
        return self._connection.closed

    @property
    def server_version(self) -> int:
        return self._wire.server_version

    def exchange(self, statements: Sequence[Statement]) -> list[PGresult]:
        """Run statements in one round trip. If one fails, the server skips the rest."""
        try:
            prepared = [self._send(statement) for statement in statements]
            self._finish_sending()
            if self._has_unread_rollback:
                self._receive()
                self._has_unread_rollback = False
            answers = iter(self._receive())
        except psycopg.Error as error:
            self.close()
            raise errors.lost(self._name, error) from None
        if self._is_unconfirmed:
            self.close()
            raise errors.lost(self._name, "a commit's wait for the replica was cancelled")
        results: list[PGresult] = []
        for statement, is_new in zip(statements, prepared, strict=True):
            if is_new and (preparation := next(answers)).status != ExecStatus.COMMAND_OK:
                del self._prepared[statement.shape]
                results.append(preparation)
            results.append(next(answers))
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise self._refusal(result)
        return results

    @contextmanager
    def using_timeout(self, seconds: float | None) -> Generator[None]:
        """Use another timeout during the block."""
        usual, self.timeout = self.timeout, seconds
        try:
            yield
        finally:
            self.timeout = usual

    def roll_back(self) -> None:
        """Send ROLLBACK without waiting. The next exchange collects the answer."""
        try:
            self._wire.send_query_params(b"ROLLBACK", None)
            self._finish_sending()
            self._has_unread_rollback = True
        except (psycopg.Error, StorageError):
            self.close()

    def limit_prepared_statements(self) -> None:
        """Drop the prepared statements if there are too many.

        Some statements have numbers written into them, so their number has no bound.
        """
        if len(self._prepared) > _MOST_PREPARED:
            self.exchange([statement("DEALLOCATE ALL")])
            self._prepared.clear()

    def rows_of(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def abort_calls(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    def _on_notice(self, notice: Diagnostic) -> None:
        """Note a commit whose wait for the replica was cancelled. The server only warns of it."""
        self._is_unconfirmed |= notice.source_function == "SyncRepWaitForLSN"

    def _send(self, statement: Statement) -> bool:
        """Queue a statement, and return whether it had to be prepared first."""
        name = self._prepared.get(statement.shape)
        if is_new := name is None:
            sql, kinds = statement.shape
            name = self._prepared[statement.shape] = b"s%d" % next(self._numbers)
            text = template_of(sql).text(kinds).encode()
            self._wire.send_prepare(name, text, [_TYPES[kind] for kind in kinds])
        self._wire.send_query_prepared(name, statement.values)
        return is_new

    def _finish_sending(self) -> None:
        self._wire.pipeline_sync()
        while self._wire.flush():
            self._wait_for(select.POLLIN | select.POLLOUT)

    def _receive(self) -> list[PGresult]:
        """Return the results up to the end of the next batch."""
        results: list[PGresult] = []
        while True:
            while self._wire.is_busy():
                self._wait_for(select.POLLIN)
            if (result := self._wire.get_result()) is None:
                self._wire.socket  # noqa: B018 (it raises once the connection is lost)
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return results
            else:
                results.append(result)

    def _wait_for(self, events: int) -> None:
        """Wait for poll events on the socket, and read its input. On a timeout, close and raise."""
        poll = select.poll()
        poll.register(self._socket, events)
        if not poll.poll(self.timeout and self.timeout * 1000):
            self.close()
            raise errors.silent(self._name, self.timeout or 0)
        self._wire.consume_input()

    def _refusal(self, result: PGresult) -> StorageError:
        """Translate the server's error, and close the connection if it is of no more use."""
        sqlstate = result.error_field(DiagnosticField.SQLSTATE) or b""
        words = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        error = errors.refusal(self._name, sqlstate.decode(), words.decode(errors="replace"))
        if error.code in ("storage-unreachable", "storage-read-only"):
            self.close()  # the next connection may find another primary
        return error
