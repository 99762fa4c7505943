"""Tables, migrations and queries. The store decides nothing."""
