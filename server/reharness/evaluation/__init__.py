"""Running a revision on cases and scoring it."""
