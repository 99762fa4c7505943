"""The operations by which a client reads harnesses."""
