"""The constants of our own functions, for each format.

Each polynomial is a weighted minimax fit, from the highest power down. Nothing rests on how they
were found: tests/machine/test_error_bounds.py bounds the error of the functions that use them.
"""

from typing import NamedTuple

from lossproof.formats import FLOAT32, FLOAT64

Polynomial = tuple[float, ...]


class Constants(NamedTuple):
    ln2_rest: float  # what rounding takes from log 2
    half_pi_rest: tuple[float, float]  # the same for π/2, and what it takes from that
    exp: Polynomial  # (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2
    log: Polynomial  # (2 artanh(s) / s - 2) / s^2 in s^2, for |s| <= 1/5
    log_to_2: Polynomial  # the same, for |s| <= 1/3
    arctan: Polynomial  # (arctan(t) / t - 1) / t^2 in t^2, for |t| <= 1/2


CONSTANTS = {
    FLOAT64: Constants(
        2.3190468138462996e-17,
        (6.123233995736766e-17, -1.4973849048591698e-33),
        (
            2.506325804241155e-08,
            2.7625925066140435e-07,
            2.7557372203465848e-06,
            2.480150552300575e-05,
            0.00019841269766876252,
            0.0013888888931455634,
            0.008333333333361857,
            0.04166666666657612,
            0.16666666666666646,
            0.5000000000000006,
        ),
        (
            0.1384384385629501,
            0.13173484368334815,
            0.1539111848522488,
            0.1818166568787073,
            0.22222224299308505,
            0.28571428555807266,
            0.40000000000056735,
            0.666666666666666,
        ),
        (
            0.17016562561563453,
            0.08341263391081058,
            0.12105799560486576,
            0.13301013031078923,
            0.1538655661396455,
            0.18181744098708982,
            0.2222222396409362,
            0.28571428547960837,
            0.40000000000156194,
            0.6666666666666631,
        ),
        (
            0.010136879199125337,
            -0.02746487370517784,
            0.041884585216872855,
            -0.051227381611819486,
            0.05858472726467462,
            -0.06663837808014196,
            0.07692076741842002,
            -0.09090896437635888,
            0.11111110667908457,
            -0.14285714276592057,
            0.19999999999905674,
            -0.33333333333332993,
        ),
    ),
    FLOAT32: Constants(
        -1.9046542e-09,
        (-4.371139e-08, -1.7151245e-15),
        (0.0013870646, 0.008366259, 0.041667435, 0.16666546, 0.49999997),
        (0.24151592, 0.28503516, 0.40000933, 0.6666666),
        (0.280267, 0.2799863, 0.40021735, 0.6666641),
        (-0.051396485, 0.10164247, -0.1417588, 0.19994296, -0.33333236),
    ),
}
