"""Gathering more evidence about a suspect."""
