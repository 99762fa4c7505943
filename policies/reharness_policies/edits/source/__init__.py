"""Python source as the policy reads it: steps, names, flows of values, model calls and powers."""
