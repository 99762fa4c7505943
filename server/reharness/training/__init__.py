"""Teaching a proposer to revise. PyTorch is imported only once a model is loaded."""
