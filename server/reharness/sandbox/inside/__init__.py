"""What runs on the agent's own interpreter: Python 3.9 or later, the standard library only."""
