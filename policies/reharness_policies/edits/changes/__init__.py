"""Rules that look only at what an edit adds or removes."""
