"""Other tools' traces, read into spans and transcripts."""
