"""Flag values that several commands share."""

import argparse


def percentage(text: str) -> float:
    """As a fraction."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = 0
    if not 1 <= value <= 1000:
        raise argparse.ArgumentTypeError(f"'{text}' is not a percentage from 1 to 1000, such as 10")
    return value / 100
