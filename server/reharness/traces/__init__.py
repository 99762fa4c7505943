"""What an agent's calls were given, and what they answered."""
