"""Slice from each check to the code that decides it, and compare two slices."""
