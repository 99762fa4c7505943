"""An IT helpdesk: async, with a registry of tool records and a SQLite database."""
