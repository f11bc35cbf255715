"""Says why a host cannot take work now."""

from ...storage.hosts import Host
from ...storage.store import Store


def absence_of(store: Store, name: str, project: str) -> str:
    """Empty if the host of that name can take runs of that project. Else it ends a sentence."""
    return why_absent(name, store.hosts.get(name), project)


def why_absent(name: str, host: Host | None, project: str) -> str:
    if host is None:
        return f"the host {name} has never connected"
    if host.projects and project not in host.projects:
        return f"the token of the host {name} is for another project"
    return f"the host {name} is away" if host.is_away else ""
