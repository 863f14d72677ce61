"""Text made from records."""
