"""HTTP serving: MCP behind tokens, the trace receiver and the review page."""
