"""Verdicts from numbers. Start at ``rule.py``. Whatever needs a process, a file or git is asked of a ``Lab``."""
