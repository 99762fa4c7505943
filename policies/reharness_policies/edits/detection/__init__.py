"""Finds what is to be protected in the live revision."""
