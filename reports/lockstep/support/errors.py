class BadInput(Exception):
    """The user's flags or files cannot be used. The message names the cause; the exit status is 2."""


class EarlierRun(BadInput):
    """--out names a folder that holds another run."""

    def __init__(self, folder: object) -> None:
        super().__init__(
            f"'{folder}' holds an earlier run, which is never overwritten; give --out another folder"
        )
