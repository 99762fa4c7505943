"""How an output becomes a score."""
