"""The page on which a person reads the evidence and decides."""
