"""Loads the plugin from a bare checkout. An installed copy has the same name, so it is not registered twice."""

pytest_plugins = ["pytest_gpuperf.plugin"]
