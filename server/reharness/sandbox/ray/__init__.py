"""Cases on Ray workers. Keys, expected answers and budgets stay in the server."""
