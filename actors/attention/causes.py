"""What a finder of needs works with, and what it yields."""

from collections.abc import Callable
from typing import Literal

from attrs import frozen

from ...storage.project_names import shown
from ...storage.records import StoredFailure
from ...storage.store import Store
from ..base.text import shell_word
from ..config.settings import Config
from ..supervisor.failures import with_last_words


@frozen
class Cause:
    """One reason why a person is needed. Most fields are as in a `Need`.

    `key` identifies this occurrence within its kind for as long as it lasts. `words` are moot's
    own, and `text` is an agent's. A kind that piles up has `on_dismiss`, which takes the cause out
    of its finder's index.
    """

    kind: str
    key: str
    session: str
    words: str
    since: str
    command: str
    text: str = ""
    request_id: str = ""
    queue: str = ""
    jailed_id: str = ""
    to_resume: str = ""
    on_dismiss: Callable[[Store], object] | None = None


@frozen
class FinderContext:
    """What a finder works with. `project` is the one in which the person will type a command.

    `quotes` says which last words of agents the reader gets. `errors` are a provider's or an agent
    CLI's own reports, as opposed to whatever a run printed last.
    """

    store: Store
    config: Config
    project: str = ""
    quotes: Literal["all", "errors", "none"] = "all"

    def quote(self, cause: str, last_words: str, failure: StoredFailure) -> str:
        """Add an agent's last words to a cause, if the reader may have them."""
        is_an_error = failure in ("provider", "usage-limit", "account", "task")
        is_shown = self.quotes == "all" or (self.quotes == "errors" and is_an_error)
        return with_last_words(cause, last_words if is_shown else "")

    def argument(self, stored_name: str) -> str:
        """Format a name as an argument of a shell command."""
        return shell_word(shown(stored_name, self.project))
