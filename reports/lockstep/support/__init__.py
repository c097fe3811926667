"""What the other sub-packages share: errors, files, text and secrets."""
