"""The history of main: its files, the git repository that may hold them, recording, and trends."""
