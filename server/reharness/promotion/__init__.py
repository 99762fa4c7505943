"""From a request to promote a revision, through its gates, to a person's decision."""
