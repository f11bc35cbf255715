"""The `moot` command with an indexer that does nothing: the control for the cost of indexing."""

from moot.actors.writer.search_indexer import Indexer
from moot.cli.main import main


async def _do_nothing(self):
    pass


if __name__ == "__main__":
    Indexer.act = _do_nothing
    main()
