"""A verdict on a person's branch: the working tree against a git commit, with no state needed beforehand."""
