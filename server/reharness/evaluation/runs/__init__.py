"""Long work, kept as rows so that any process can resume it."""
