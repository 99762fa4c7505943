"""Registered harnesses, with their revisions, cases and corpus."""
