"""Types and small helpers that every layer shares."""
