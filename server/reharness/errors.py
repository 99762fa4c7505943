class ReharnessError(Exception):
    """A fault that the caller can mend. The message names the cause and the next step, and is safe to show."""


class RunInterrupted(ReharnessError):
    """A spent budget or a provider outage. It leaves a run `incomplete` and is never scored."""
