#!/usr/bin/env python3
"""Compare the physics statistics of two Ludwig-style logs.

Usage: compare.py EXPECTED ACTUAL. Exit 0: agree; 1: differ; 2: cannot read.

Both logs must hold the same statistics lines in the same order; every other line is
ignored. Two numbers agree within one unit of EXPECTED's last printed digit, or within
an absolute floor for quantities that are round-off.
"""

import math
import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

SITE_FLOOR = 1e-14  # a value at one site, or a mean
SUM_FLOOR = 2e-16  # a sum over the lattice: this much per fluid site
SUM_FLOOR_MIN = 2e-12
SUBGRID_SUM_FLOOR_MIN = 2e-11  # their runs are long, and round-off in the momentum adds up
VARIANCE_FLOOR = 1e-11  # <rho^2> - <rho>^2 from plain sums cancels badly

SUMS = {"total", "fluid", "walls", "colloids", "vol flux", "surf/fl/tot", "rho/phi/psi"}
ORDER = {"Qxx", "Qxy", "Qxz", "Qyy", "Qyz", "Px", "Py", "Pz"}  # sum, mean, variance, min, max
CHARGE = {"psi", "ion", "elc"}  # sum, min, max
PLAIN = {"rho", "phi", "fed", "fe", "minimum", "maximum", "eqipart.", "measd/kT", "psi_zeta"}
TAGS = SUMS | ORDER | CHARGE | PLAIN
TAGGED = re.compile(r"\[([^\]]+)\](.*)")
WORDED = re.compile(
    r"(Completed cycle|(?:Pair|Wall|Bond|Angle|Lubrication) [a-z ]+ is:"
    r"|Actual force:|Actual speed:|Hydrodynamic radius:"
    r"|Self energy \(constant\):|Maxacc [<>]+ diffacc:)(.*)"
)
# Fields can touch ("1.0e-02-5.0e-01"), so splitting on blanks is not enough.
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


class Stat(NamedTuple):
    lineno: int
    label: str
    fields: list[str]
    text: str
    subgrid: bool  # the log names a subgrid particle


def statistics(path: str) -> list[Stat]:
    found = []
    log = Path(path).read_text(errors="replace")
    subgrid = "subgrid" in log
    for lineno, raw in enumerate(log.splitlines(), 1):
        text = raw.strip()
        match = TAGGED.match(text)
        if not match or match[1].strip() not in TAGS:
            match = WORDED.match(text)
        if match:
            label, fields = match[1].strip(), NUMBER.findall(match[2])
            if label == "rho" and len(fields) == 3:  # ions share the fluid's tag
                label = "ion"
            found.append(Stat(lineno, label, fields, text, subgrid))
    return found


def floor(stat: Stat, column: int, sites: float) -> float:
    label = stat.label
    if label in SUMS or (label, column) == ("phi", 0):
        return max(SUBGRID_SUM_FLOOR_MIN if stat.subgrid else SUM_FLOOR_MIN, SUM_FLOOR * sites)
    if label in ORDER | CHARGE and column == 0:  # large terms that cancel: the floor of their mean
        return max(SUM_FLOOR_MIN, SITE_FLOOR * sites)
    return VARIANCE_FLOOR if label in ORDER | {"rho"} and column == 2 else SITE_FLOOR


def close(want: str, got: str, absolute: float) -> bool:
    if not (math.isfinite(float(want)) and math.isfinite(float(got))):
        return False
    if "." not in want:  # a step number
        return Decimal(want) == Decimal(got)
    # A printed 0.0000000e+00 is exactly zero, not zero to within 1e-7.
    exact_zero = float(want) == 0 and "e" in want.lower()
    unit = Decimal(0) if exact_zero else Decimal(1).scaleb(int(Decimal(want).as_tuple().exponent))
    return abs(Decimal(want) - Decimal(got)) <= max(unit, Decimal(absolute))


def differences(expected: list[Stat], actual: list[Stat]) -> list[str]:
    if not expected:
        return ["EXPECTED holds no statistics: nothing was compared"]
    problems: list[str] = []
    sites = 0.0
    for want, got in zip(expected, actual, strict=False):
        pair = f"expected:{want.lineno}: {want.text}\n  actual:{got.lineno}: {got.text}"
        if want.label != got.label or len(want.fields) != len(got.fields) or not want.fields:
            return [*problems, f"{pair}\n  (a line or a field is missing or out of order)"]
        if want.label == "rho":
            sites = abs(float(want.fields[0]))  # total mass, about the number of sites
        columns = enumerate(zip(want.fields, got.fields, strict=True))
        if not all(close(w, g, floor(want, i, sites)) for i, (w, g) in columns):
            problems.append(pair)
    for stat in expected[len(actual) :][:1]:
        problems.append(f"ACTUAL ends before expected:{stat.lineno}: {stat.text}")
    for stat in actual[len(expected) :][:1]:
        problems.append(f"EXPECTED ends before actual:{stat.lineno}: {stat.text}")
    return problems


def main(argv: list[str]) -> int:
    if len(argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        expected, actual = statistics(argv[0]), statistics(argv[1])
    except OSError as error:
        print(error, file=sys.stderr)
        return 2
    problems = differences(expected, actual)
    if problems:
        print("\n".join(problems[:5]), f"FAIL: {len(problems)} difference(s)", sep="\n")
        return 1
    print(f"OK: {len(expected)} lines agree")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
