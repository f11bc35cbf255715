from ...actors.adapters.base.settings import write_if_changed

__all__ = ["write_if_changed"]
