"""SciPy's own scalar functions, for those too rarely hot to be worth vectorising."""

from functools import partial

from mhkernels.compiler.context import SCIPY_PREFIX
from mhkernels.compiler.ir.nodes import External
from mhkernels.compiler.math.expression import Scalar, external

NAMES_BY_ARITY = {
    1: "cbrt cosm1 dawsn ellipe ellipk entr erfcinv erfi erfinv exp1 exp10 expi exprel gamma "
    "gammasgn i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e ndtri ndtri_exp psi rgamma spence y0 y1 zetac",
    2: "beta binom boxcox boxcox1p chdtr chdtrc gammainc gammaincc gammainccinv gammaincinv huber "
    "inv_boxcox inv_boxcox1p iv ive jv kl_div kv kve owens_t pdtr pdtrc poch pseudo_huber "
    "rel_entr stdtr stdtrit yv",
    3: "betainc betaincc betaincinv hyp1f1 voigt_profile",
    4: "hyp2f1",
}


def scipy_routine(name: str) -> External:
    """The float64 version of a function of scipy.special, which is linked when code is loaded."""
    return External(SCIPY_PREFIX + name, cython=True)


BORROWED = {
    name: Scalar(partial(external, scipy_routine(name)), name, arity)
    for arity, names in NAMES_BY_ARITY.items()
    for name in names.split()
}
