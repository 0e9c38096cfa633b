"""Values on the command line."""

import argparse
import math


def count(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {word!r}")
    return int(word)


def positive(word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not value > 0:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {word!r}")
    return value


def fraction(word: str) -> float:
    if (value := positive(word)) >= 1:
        raise argparse.ArgumentTypeError(f"must be below 1, not {word!r}")
    return value


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=["double", "single"],
        default="double",
        help="of a simple fluid's populations; single is faster and takes half the memory",
    )


def add_transport(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transport",
        choices=["auto", "shm", "rma", "p2p"],
        help="how halos travel (default: $PGASHALO_TRANSPORT, or auto)",
    )
