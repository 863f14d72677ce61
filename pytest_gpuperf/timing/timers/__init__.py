"""One file a timing method. Each is registered in ``timing/methods.py``."""
