"""Find the confirmation and permission checks of an agent."""
