"""The revision loop: propose, measure, select."""
