"""Filling in an HTML page that holds all it needs. This takes the ``report`` extra."""

from importlib import resources
from typing import Any

import jinja2
import plotly.offline


def filled(name: str, **values: Any) -> str:
    def asset(suffix: str) -> str:
        return resources.files("pytest_gpuperf.render").joinpath(f"page/{name}.{suffix}").read_text(encoding="utf-8")

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    assets = {"style": asset("css"), "script": asset("js"), "plotly": plotly.offline.get_plotlyjs()}
    return environment.from_string(asset("html")).render(**values, **assets)
