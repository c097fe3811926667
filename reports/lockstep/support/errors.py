class BadInput(Exception):
    """The user's flags or files cannot be used. The message names the cause; the exit status is 2."""
