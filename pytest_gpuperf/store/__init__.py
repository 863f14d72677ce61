"""Files and git: baselines, run files and the sources they were measured from."""
