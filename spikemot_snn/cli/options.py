"""Options that several commands share."""

import argparse
import re


def size(text: str) -> tuple[int, int]:
    """Parse `640x480`."""
    match = re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text.strip())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640x480")
    return int(match[1]), int(match[2])
