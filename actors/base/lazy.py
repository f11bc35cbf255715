"""Lets a package export names without importing them, so that the CLI starts without Trio."""

from collections.abc import Callable


def lazy_exports(package: str, modules: dict[str, list[str]]) -> Callable[[str], object]:
    def load(name: str) -> object:
        from importlib import import_module

        for module, names in modules.items():
            if name in names:
                return getattr(import_module(module, package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
