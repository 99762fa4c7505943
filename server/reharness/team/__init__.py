"""One server for a team and its agents: tokens, and MCP over HTTP."""
