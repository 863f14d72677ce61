"""One file a rule, with the reason codes that it gives. Each is registered in ``gate/decide.py``."""
