"""Compares a revision with live on what a person is asked, what they answer and what is then done."""
