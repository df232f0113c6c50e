"""A script that reads pairs of LaTeX expressions, and prints whether each pair is equivalent."""

import json
import logging
import math
import sys
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from sympy import Tuple, preorder_traversal

_MIN_DECIMAL_PLACES = 6
_MIN_SIGNIFICANT_DIGITS = 4
_PRECISION_DIGITS = 15


def choose_decimal_places(expressions: list[Any]) -> int:
    """Return enough decimal places to distinguish the smallest number in `expressions`.

    Math-Verify rounds to a fixed number of places, so all smaller numbers would be equal.
    """
    exponents = [
        math.floor(math.log10(magnitude))
        for expression in expressions
        if not isinstance(expression, str)
        for number in preorder_traversal(Tuple(expression))
        if getattr(number, "is_comparable", False) and 0 < (magnitude := abs(complex(number))) < 1
    ]
    return max(_MIN_DECIMAL_PLACES, _MIN_SIGNIFICANT_DIGITS - 1 - min(exponents, default=0))


def main() -> None:
    logging.disable()  # Math-Verify would warn that its own timeouts are off.
    # Its other extraction, of plain expressions, passes text to `eval`.
    latex_only = [LatexExtractionConfig()]
    print("ready", flush=True)
    for line in sys.stdin:
        expected, actual = (
            parse(f"\\boxed{{{text}}}", latex_only, parsing_timeout=None)
            for text in json.loads(line)
        )
        places = choose_decimal_places([*expected, *actual])
        precision = _PRECISION_DIGITS + places - _MIN_DECIMAL_PLACES
        is_equivalent = verify(expected, actual, places, precision, timeout_seconds=None)
        print(json.dumps(bool(is_equivalent)), flush=True)


if __name__ == "__main__":
    main()
