"""Harness folders, and the immutable trees of files made from them."""
