"""Write docs/api.md from the packages' `__all__`, signatures and docstrings."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator
from torch import nn

PLAIN = (int, float, str, tuple, range, type(None))
PAGE = Path(__file__).parents[1] / "docs/api.md"
PACKAGES = (
    "npdv npdv.presets priors guides kernels likelihoods visualization clustering contracts "
    "protovae protovae.presets metrics data data.images reports"
)
INTRODUCTION = """# API reference

**These names, imported from these packages, are the public interface.** They keep working in later releases,
as do their arguments, the attributes and methods that the manual names, and [the commands](commands.md).
Every other module and name is private. `help(NAME)` says more; `scripts/write_api.py` writes this page.
"""


def packages() -> list[ModuleType]:
    return [import_module("pyro_models"), *(import_module(f"pyro_models.{p}") for p in PACKAGES.split())]


def public(package: ModuleType) -> Iterator[tuple[str, Any]]:
    """Each exported name, and after an estimator each method that this library gives it."""
    for name in package.__all__:
        yield name, (value := getattr(package, name))
        if inspect.isclass(value) and issubclass(value, BaseEstimator) and package.__name__ == "pyro_models":
            for owner in (base for base in value.__mro__ if base.__module__.startswith("pyro_models.")):
                for member in vars(owner):
                    if not member.startswith("_") and not member.endswith(("_request", "set_output")):
                        yield f"{name}.{member}", getattr(value, member)


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """None for what a user does not call: a constant, a property, a module or an error."""
    if isinstance(value, cached_property) or not (inspect.isclass(value) or inspect.isroutine(value)):
        return None
    if inspect.isclass(value) and issubclass(value, Exception):
        return None
    if inspect.isclass(value) and value.__init__ is nn.Module.__init__:
        return []
    listed = inspect.signature(value).parameters.values()
    return [p.replace(annotation=p.empty, default=_shown(p.default)) for p in listed if p.name != "self"]


def _shown(default: Any) -> Any:
    return default if default is inspect.Parameter.empty or isinstance(default, PLAIN) else ...


def entry(name: str, value: Any) -> str:
    arguments = parameters(value)
    call = name if arguments is None else f"{name}{inspect.Signature(arguments)}".replace("Ellipsis", "...")
    if arguments is None and not isinstance(value, type | ModuleType | property | cached_property):
        return f"- `{call}`: a `{type(value).__name__}`."
    if not value.__doc__:
        raise ValueError(f"{name} is public and has no docstring")
    summary = " ".join(value.__doc__.split("\n\n")[0].split())
    return f"- `{call}`: {summary}"


def page() -> str:
    sections = [INTRODUCTION]
    for package in packages():
        entries = "\n".join(entry(name, value) for name, value in public(package))
        sections.append(f"## `{package.__name__}`\n\n{entries}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
