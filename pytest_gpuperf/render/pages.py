"""Filling in an HTML page that holds all it needs. This takes the ``report`` extra."""

from collections.abc import Sequence
from typing import Any

import jinja2
import plotly.offline


def filled(name: str, scripts: Sequence[str] = (), **values: Any) -> str:
    """``scripts`` come before the page's own."""
    loader = jinja2.PackageLoader("pytest_gpuperf.render", "page")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

    def joined(suffix: str, *stems: str) -> str:
        return "\n".join(loader.get_source(environment, f"{stem}.{suffix}")[0] for stem in ("common", *stems))

    style, script = joined("css", name), joined("js", *scripts, name)
    template = environment.get_template(f"{name}.html")
    return template.render(**values, style=style, script=script, plotly=plotly.offline.get_plotlyjs())
