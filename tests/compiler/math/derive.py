"""Derives the polynomials of compiler/math. Run it to print its coefficients.py.

Each interpolates its function at Chebyshev nodes, which is within a bit of the best polynomial.
"""

import mpmath as mp


def atanh_tail(z):
    return 2 * mp.hyp2f1(1, 1.5, 2.5, z) / 3


def exp_tail(r):
    return mp.hyp1f1(1, 3, r) / 2


def atanh_far_tail(z):
    return 2 * mp.hyp2f1(1, 2.5, 3.5, z) / 5


def tanh_tail(z):
    x = mp.sqrt(z)
    return (mp.tanh(x) - x) / x**3


def sin_tail(z):
    x = mp.sqrt(z)
    return (mp.sin(x) - x) / x**3


def cos_tail(z):
    return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2


def log_gamma_without_zeros(u):
    x = 2 * (1 + u) / (1 - u)
    return mp.loggamma(x) / ((x - 1) * (x - 2)) if abs(u) > 1e-30 else 1 - mp.euler


def stirling_tail(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def erf_ratio(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


def erfcx_ratio(u):
    if u == 1:
        return 1 / mp.sqrt(mp.pi)
    x = 4 * (1 + u) / (1 - u)
    return (x + 4) * mp.exp(x * x) * mp.erfc(x)


# name: (what it approximates, function, interval, number of coefficients)
FITS = {
    "EXP": ("(exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2", exp_tail, (-0.3466, 0.3466), 11),
    "LOG": ("(2 atanh(s) - 2 s) / s^3 in z = s^2, for |s| <= 0.1716", atanh_tail, (0, 0.02944), 7),
    "LOG_WIDE": ("The same for |s| <= 1 / 3", atanh_tail, (0, 0.11112), 10),
    "LOG_EXTENDED": (
        "(2 atanh(s) - 2 s - 2 s^3 / 3) / s^5 in z = s^2, for |s| <= 0.1716",
        atanh_far_tail,
        (0, 0.02944),
        8,
    ),
    "TANH": ("(tanh(x) - x) / x^3 in z = x^2, for |x| <= 0.75", tanh_tail, (0, 0.5625), 13),
    "SIN": ("(sin(x) - x) / x^3 in z = x^2, for |x| <= pi / 4", sin_tail, (0, 0.617), 7),
    "COS": ("(cos(x) - 1 + x^2 / 2) / x^4 in z = x^2, for |x| <= pi / 4", cos_tail, (0, 0.617), 6),
    "LOG_GAMMA": (
        "log(gamma(x)) / ((x - 1) (x - 2)) in u = (x - 2) / (x + 2), for 1 <= x <= 4",
        log_gamma_without_zeros,
        (-0.33334, 0.33334),
        21,
    ),
    "STIRLING": (
        "x times the error of Stirling's formula, in z = 1 / x^2, for x >= 4",
        stirling_tail,
        (0, 0.0625),
        9,
    ),
    "ERF": ("erf(x) / x in z = x^2, for |x| <= 0.75", erf_ratio, (0, 0.5625), 11),
    "ERFCX": ("(x + 4) erfcx(x) in u = (x - 4) / (x + 4), for x >= 0", erfcx_ratio, (-1, 1), 24),
}


def fit(name):
    """Coefficients, lowest power first."""
    _, function, interval, count = FITS[name]
    with mp.workdps(60):
        return tuple(float(c) for c in mp.chebyfit(function, interval, count, asc=True))


if __name__ == "__main__":
    print('"""Coefficients, lowest power first, as printed by tests/compiler/math/derive.py."""')
    for name, (meaning, *_) in FITS.items():
        print(f"\n# {meaning}\n{name} = (", *(f"    {c!r}," for c in fit(name)), ")", sep="\n")
