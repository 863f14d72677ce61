"""Git, and which of the project's files a test had loaded."""
