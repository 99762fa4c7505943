"""Pure decisions, with no I/O: edits, effects, access and promotion."""
