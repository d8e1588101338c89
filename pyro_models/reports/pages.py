"""One HTML file from a template in assets/, with its scripts, styles and data inlined."""

import base64
import platform
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pyro_models import __version__
from pyro_models.reports.packing import pack

LIBRARIES = ("torch", "pyro-ppl", "gpytorch", "numpy", "scikit-learn", "plotly")


def write_page(path: Path, kind: str, findings: Mapping[str, Any], **context: Any) -> None:
    """`findings` is for the scripts. `context` is for the template, which escapes it."""
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(f"{kind.lower()}/report.html").render(
        context,
        asset=lambda name: _source(__package__, f"assets/{name}"),
        plotly=_source("plotly", "package_data/plotly.min.js"),
        findings=base64.b64encode(pack(kind, findings)).decode(),
        versions=versions(),
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in LIBRARIES}
    return {"pyro-npdv": __version__, "Python": platform.python_version(), **libraries}


def shown(value: Any) -> str:
    """A score or a setting in a few characters. A part's description reads as its constructor."""
    if isinstance(value, Mapping):
        if "class" in value:
            options = {name: item for name, item in value.items() if name not in ("class", "built_in")}
            options = options.get("settings", options)
            return f"{value['class']}({'...' if options is None else shown(options)})"
        return ", ".join(f"{name}={shown(item)}" for name, item in value.items())
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)


def _source(package: str, name: str) -> Markup:
    return Markup(resources.files(package).joinpath(name).read_text(encoding="utf-8"))
