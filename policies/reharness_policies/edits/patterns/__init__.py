"""Every pattern over names, wording and library APIs."""
