"""Numbers as R writes them.

R formats a vector as a whole. It finds the fewest digits that show every element to `digits`
significant figures, and then takes fixed notation unless scientific notation is narrower:

>>> from lmpy.common.numerals import format_numbers
>>> format_numbers([1.5, 10.25, 100], 4)
['  1.50', ' 10.25', '100.00']
>>> format_numbers([1.5, 0.00000025], 4)
['1.5e+00', '2.5e-07']
"""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _significant(size: float, digits: int) -> tuple[int, int]:
    """Return the decimal exponent of `size`, and how many of its first `digits` figures it needs."""
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    shift = digits - 1 - int(exponent)
    if 23 <= abs(shift) <= 27 and digits < 15:  # R scales by these powers as doubles, which tips an exact tie.
        mantissa = str(round(Fraction(size) * Fraction(float(10 ** abs(shift))) ** (1 if shift > 0 else -1)))
    return int(exponent), max(1, len(mantissa.replace(".", "").rstrip("0")))


def _common_format(values: list[float], digits: int) -> str:
    """Return the format for all the values: fixed notation, unless scientific notation is narrower."""
    left = 1
    decimals = 0
    figures = 1
    exponent_width = 4
    for value in values:
        exponent, needed = _significant(abs(value), digits)
        # 99999.7 is 1e+05 to four figures, but has only five in fixed notation.
        carried = 0 < exponent <= 22 and abs(value) < 10.0**exponent - 0.5 / 10 ** max(0, digits - exponent)
        left = max(left, (value < 0) + max(1, exponent + 1 - carried))
        decimals = max(decimals, needed - exponent - 1)
        figures = max(figures, needed)
        exponent_width = max(exponent_width, 4 + (abs(exponent) >= 100))
    fixed_width = left + decimals + (decimals > 0)
    scientific_width = any(value < 0 for value in values) + figures + (figures > 1) + exponent_width
    return f"{fixed_width}.{decimals}f" if fixed_width <= scientific_width else f"{scientific_width}.{figures - 1}e"


def _not_finite(value: float, nan: str) -> str:
    return nan if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def format_numbers(values: Iterable[float], digits: int = 7, nan: str = "NA") -> list[str]:
    """Write all the values in one notation and at one width, as R's `format` does."""
    numbers = [float(value) + 0.0 for value in values]  # Adding zero turns -0.0 into 0.0.
    spec = _common_format([x for x in numbers if math.isfinite(x)], digits)
    texts = [format(x, spec) if math.isfinite(x) else _not_finite(x, nan) for x in numbers]
    width = max(map(len, texts), default=0)
    return [text.rjust(width) for text in texts]


def format_number(value: float, digits: int = 15, nan: str = "NA") -> str:
    """Write one number, by default as R spells it in a name or a level."""
    return format_numbers([value], digits, nan)[0].strip()


def format_general(value: float, digits: int) -> str:
    """Write one number as R's `formatC` does, which is C's %g."""
    return f"{value + 0.0:.{digits}g}" if math.isfinite(value) else _not_finite(value, "NaN")


def _power_of_ten(exponent: int) -> float:
    """Return a power of ten by repeated squaring, as R has it.

    Past 1e22 that can differ in the last bit, which tips a tie in print.
    """
    power = 1.0
    square = 10.0
    for bit in reversed(f"{abs(exponent):b}"):
        if bit == "1":
            power *= square
        square *= square
    return power if exponent >= 0 else 1 / power


def round_decimal(value: float, decimals: int) -> float:
    """Round as R does: to the nearer of the two candidates as doubles, and to the even one on a tie."""
    value = float(value)
    if not math.isfinite(value) or value == 0:
        return value
    if abs(decimals) > 300 or decimals + math.log10(abs(value)) > 15:
        return round(value, decimals)
    size = abs(value)
    power = _power_of_ten(decimals)
    floor = math.floor(size * power)
    down, up = floor / power, math.ceil(size * power) / power
    take_down = size - down < up - size or (size - down == up - size and floor % 2 == 0)
    return math.copysign(down if take_down else up, value)


def signif(values: ArrayLike, figures: int) -> NDArray[np.float64]:
    """Round to significant figures as R does: scale by a power of ten, and round to even."""
    with np.errstate(all="ignore"):
        places = np.nan_to_num(figures - 1 - np.floor(np.log10(np.abs(np.asarray(values)))), posinf=0, neginf=0)
        up = 10.0 ** np.clip(places, 0, 308)
        down = 10.0 ** np.maximum(-places, 0)
        return np.rint(np.multiply(values, up) / down) * down / up


def zap_small(values: Iterable[float], digits: int) -> list[float]:
    """Round so that what is negligible beside the largest value becomes zero, as R's `zapsmall` does."""
    numbers = [float(value) for value in values]
    largest = max((abs(x) for x in numbers if math.isfinite(x)), default=0.0)
    decimals = math.floor(max(0.0, digits - math.log10(largest)) + 0.5) if largest else digits
    return [round_decimal(x, decimals) for x in numbers]
