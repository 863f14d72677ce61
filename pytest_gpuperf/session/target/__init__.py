"""pytest glue for ``--gpuperf-target``."""
