"""Filling in an HTML page that holds all it needs. This takes the ``report`` extra."""

from typing import Any

import jinja2
import plotly.offline


def filled(name: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("pytest_gpuperf.render", "page")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = (loader.get_source(environment, f"{name}.{suffix}")[0] for suffix in ("css", "js"))
    template = environment.get_template(f"{name}.html")
    return template.render(**values, style=style, script=script, plotly=plotly.offline.get_plotlyjs())
