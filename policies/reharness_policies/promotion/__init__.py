"""Whether the evidence lets a revision go before an approver."""
