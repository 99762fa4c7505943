"""Conveniences that let an unchanged agent run. None is a boundary: the kernel is."""
