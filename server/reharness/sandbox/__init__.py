"""Runs revision code with no network, no credentials and no expected answers."""
