"""Fits the polynomials of the math functions, and prints src/kernel/math/coefficients.h.

Needs mpmath. Run it as:
    python3 tools/fit_coefficients.py | clang-format-22 > src/kernel/math/coefficients.h
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

mp.prec = 320

Real = Any  # An mpmath number.
SAMPLES = 240
REWEIGHTINGS = 12
TWO_OVER_PI_WORDS = 19
# The significand bits of the type that each precision is computed in.
BITS = {"small": 24, "single": 24, "wide": 53}

PREAMBLE = """\
// Written by tools/fit_coefficients.py. Polynomials are listed from the constant term up, with the
// largest relative error that they leave in the result of the function that uses them.
#pragma once

#include <array>
#include <cstdint>

#include "kernel/math/polynomial.h"

namespace gx::kernel::math {
"""


@dataclass(frozen=True)
class Variant:
    terms: int
    low: float
    high: float


@dataclass(frozen=True)
class Polynomial:
    name: str
    meaning: str
    function: Callable[[Real], Real]
    # How much of an error in the polynomial reaches the result, relative to the result.
    weight: Callable[[Real], Real]
    variants: dict[str, Variant]


def on(low: float, high: float, **terms: int) -> dict[str, Variant]:
    return {precision: Variant(count, low, high) for precision, count in terms.items()}


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda square: function(mp.sqrt(square))


def scaled_erfc(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_inv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


POLYNOMIALS = [
    Polynomial(
        "exp_tail",
        "(exp(r) - 1 - r) / r^2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        on(-0.3467, 0.3467, small=3, single=5, wide=10),
    ),
    Polynomial(
        "log_tail",
        "(log(1 + f) - f) / f^2",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / abs(mp.log1p(f)),
        on(-0.293, 0.4143, single=8, wide=20),
    ),
    Polynomial(
        "atanh_tail",
        "(2 atanh(z / 2) - z - z^3 / 12) / z^5, in z^2",
        of_square(lambda z: (2 * mp.atanh(z / 2) - z - z**3 / 12) / z**5),
        lambda square: square**2,
        on(0, 0.1178, single=3, wide=7),
    ),
    Polynomial(
        "sin_tail",
        "(sin(r) - r) / r^3, in r^2",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        on(0, 0.628, single=3) | on(0, 0.6172, wide=6),
    ),
    Polynomial(
        "cos_tail",
        "(cos(r) - 1) / r^2, in r^2",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        on(0, 0.628, single=4) | on(0, 0.6172, wide=7),
    ),
    Polynomial(
        "atan_tail",
        "(atan(t) - t) / t^3, in t^2",
        of_square(lambda t: (mp.atan(t) - t) / t**3),
        of_square(lambda t: t**3 / mp.atan(t)),
        on(0, 1, single=8, wide=20),
    ),
    Polynomial(
        "erf_near_zero",
        "erf(x) / x - 1, in x^2",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        on(0, 1, small=4, single=6, wide=12),
    ),
    Polynomial(
        "erfc_fourth_root",
        "erfc(1 + t)^(1/4)",
        lambda t: mp.root(mp.erfc(1 + t), 4),
        lambda t: 4 * mp.erfc(1 + t) ** 0.75 / mp.erf(1 + t),
        on(0, 3, small=5, single=9) | on(0, 5, wide=21),
    ),
    Polynomial(
        "erfc_scaled",
        "(1 + 2 x) exp(x^2) erfc(x), in (x - 3) / (x + 3)",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        on(-0.715, 0.54, single=10) | on(-0.715, 0.807, wide=22),
    ),
    Polynomial(
        "erf_inv_center",
        "erf_inv(x) / x, in w - 3 with w = -log(1 - x^2)",
        lambda t: erf_inv_ratio(t + 3),
        lambda t: 1 / erf_inv_ratio(t + 3),
        on(-3, 3.25, single=11, wide=25),
    ),
    Polynomial(
        "erf_inv_edge",
        "erf_inv(x) / x, in sqrt(w) - 4",
        lambda t: erf_inv_ratio((t + 4) ** 2),
        lambda t: 1 / erf_inv_ratio((t + 4) ** 2),
        on(-1.5, 0, single=9) | on(-1.5, 2.005, wide=31),
    ),
]


def rounded(value: Real, bits: int, mode: str = "n") -> Real:
    return mp.fadd(value, 0, prec=bits, rounding=mode)


def fit(polynomial: Polynomial, variant: Variant, bits: int) -> tuple[list[Real], Real]:
    """Returns near-minimax coefficients of `bits` bits, and their error.

    Lawson's iteration reweights a least-squares fit until its error is level. The coefficients are
    then rounded one by one, and the rest refitted to make up for each rounding.
    """
    terms = variant.terms
    middle, radius = mp.mpf(variant.high + variant.low) / 2, mp.mpf(variant.high - variant.low) / 2
    points = [middle + radius * mp.cospi((i + mp.mpf(0.5)) / SAMPLES) for i in range(SAMPLES)]
    values = [polynomial.function(x) for x in points]
    weights = [polynomial.weight(x) for x in points]
    powers = [[x**k for x in points] for k in range(2 * terms)]

    def errors(coefficients: list[Real]) -> list[Real]:
        return [
            abs(mp.polyval(coefficients[::-1], x) - value) * weight
            for x, value, weight in zip(points, values, weights, strict=True)
        ]

    def least_squares(emphasis: list[Real], fixed: list[Real]) -> list[Real]:
        moments = [mp.fdot(emphasis, power) for power in powers]
        targets = [e * value for e, value in zip(emphasis, values, strict=True)]
        free = range(len(fixed), terms)
        matrix = [[moments[i + j] for j in free] for i in free]
        right = [mp.fdot(targets, powers[i]) - mp.fdot(fixed, moments[i:]) for i in free]
        return fixed + list(mp.lu_solve(matrix, right))

    emphasis = [weight**2 for weight in weights]
    for _ in range(REWEIGHTINGS):
        misses = errors(least_squares(emphasis, []))
        worst = max(misses)
        emphasis = [e * miss / worst for e, miss in zip(emphasis, misses, strict=True)]

    coefficients: list[Real] = []
    for k in range(terms):
        coefficients.append(rounded(least_squares(emphasis, coefficients)[k], bits))
    return coefficients, max(errors(coefficients))


def split(value: Real, widths: list[int]) -> list[Real]:
    """Positive parts of these bit widths that sum to nearly `value`."""
    parts: list[Real] = []
    for width in widths:
        parts.append(rounded(value - mp.fsum(parts), width, "d"))
    return parts


def field(precision: str, numbers: list[Real]) -> str:
    digits = 17 if precision == "wide" else 9
    return f".{precision} = {{{', '.join(f'{float(n):.{digits}g}' for n in numbers)}}},"


def print_table(name: str, meaning: str, lines: list[str]) -> None:
    print(textwrap.fill(meaning, 100, initial_indent="/// ", subsequent_indent="/// "))
    print(f"inline constexpr Coefficients {name} = {{", *lines, "};\n", sep="\n")


def main() -> None:
    print(PREAMBLE)
    for polynomial in POLYNOMIALS:
        lines = []
        for precision, variant in polynomial.variants.items():
            coefficients, error = fit(polynomial, variant, BITS[precision])
            lines.append(f"// On [{variant.low}, {variant.high}], error {float(error):.1e}.")
            lines.append(field(precision, coefficients))
        print_table(polynomial.name, f"{polynomial.meaning}.", lines)

    print_table(
        "ln2_parts",
        "log(2) as a sum. The first part is short, so its product with any exponent is exact.",
        [field("single", split(mp.ln2, [16, 24])), field("wide", split(mp.ln2, [42, 53]))],
    )
    print_table(
        "half_pi_parts",
        "pi / 2 as a sum of positive parts.",
        [field(p, split(mp.pi / 2, [BITS[p]] * 3)) for p in ("single", "wide")],
    )

    with mp.workprec(64 * TWO_OVER_PI_WORDS + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * TWO_OVER_PI_WORDS - 16))
    words = [f"0x{(bits >> 64 * i) % 2**64:016X}" for i in reversed(range(TWO_OVER_PI_WORDS))]
    print("/// Sixteen zeros, then the binary digits of 2 / pi.")
    print(f"inline constexpr std::array<std::uint64_t, {len(words)}> two_over_pi_words = {{")
    print(", ".join(words), "};\n\n}  // namespace gx::kernel::math")


if __name__ == "__main__":
    main()
