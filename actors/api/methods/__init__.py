"""The table of methods. Each is one class, with its parameters, result, rights and work."""

from importlib import import_module
from pkgutil import iter_modules

from .base import TABLE

__all__ = ["TABLE"]

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
