"""Other tools' logs, read into result records."""
