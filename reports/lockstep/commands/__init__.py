"""Each command parses, calls and prints."""
