class ScoringError(Exception):
    """One answer could not be scored. The message may quote the case, so it belongs in that case's trace alone."""
