"""Builtins on single values, and the `math`, `operator` and `functools` modules."""

import functools
import numbers as abstract
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import (
    attributes,
    calls,
    convert,
    dtypes,
    numbers,
    operators,
    sizes,
    ufuncs,
)
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import members_of
from mhkernels.compiler.frontend.known import constant, hoist
from mhkernels.compiler.frontend.numbers import BOOL, FLOAT, INT, compare, require
from mhkernels.compiler.frontend.opcodes import cell_content
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import (
    Cell,
    Dict,
    Instance,
    Known,
    List,
    Number,
    Partial,
    Record,
    Symbolic,
    noun,
    today,
)
from mhkernels.compiler.math.special import SPECIAL

# The functions of `math` that NumPy has, by NumPy's name.
MATH = {
    **{name: name for name in ("exp", "exp2", "expm1", "log1p", "log2", "log10", "sqrt", "cbrt")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "fabs")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: name for name in ("copysign", "fmod", "radians", "degrees")},
    "pow": "power",
}
_ABSENT = object()
MATH_SPECIAL = {"lgamma": "gammaln", "gamma": "gamma", "erf": "erf", "erfc": "erfc"}


def _scalar(value: Any) -> Number:
    if convert.is_array(value):
        translation().dead_end()  # Only some versions of NumPy convert an array of one element.
    return numbers.as_number(value)


def _finite_float(result: Number) -> Number:
    """`math` raises for most results that are not finite, so Python decides about them all."""
    require(numbers.is_finite(result))
    return numbers.cast(result, FLOAT, "python")


def _math(name: str, *values: Any) -> Number:
    if len(values) != getattr(np, name).nin:
        raise Unsupported(f"{name} of {len(values)} numbers")
    floats = [value if isinstance(value, int | float) else _scalar(value) for value in values]
    return _finite_float(ufuncs.apply(name, [FLOAT] * (len(values) + 1), *floats))


def _special(name: str, *values: Any) -> Number:
    require(len(values) == (2 if name == "binom" else 1))
    return _finite_float(ufuncs.call_scalar(SPECIAL[name], *map(_scalar, values)))


def _predicate(name: str, value: Any) -> Number:
    return numbers.cast(ufuncs.KERNELS[name](_scalar(value)), BOOL, "python")


def _rounded(name: str, value: Any) -> Number:
    return numbers.cast(ufuncs.KERNELS[name](_scalar(value)), INT, "python")


RULES |= {f"math.{name}": functools.partial(_math, ufunc) for name, ufunc in MATH.items()}
RULES |= {f"math.{name}": functools.partial(_special, own) for name, own in MATH_SPECIAL.items()}
RULES |= {f"math.{n}": functools.partial(_predicate, n) for n in ("isfinite", "isnan", "isinf")}
RULES |= {f"math.{n}": functools.partial(_rounded, n) for n in ("floor", "ceil", "trunc")}
RULES |= {f"operator.{n}": functools.partial(operators.unary, n) for n in operators.UNARY}
RULES |= {
    f"operator.{name}": functools.partial(operators.by_symbol, symbol)
    for symbol, (name, _) in operators.SYMBOLS.items()
}
RULES |= {
    "builtins.abs": functools.partial(operators.unary, "abs"),
    "builtins.pow": lambda base, exp: operators.by_symbol("**", base, exp),
    "builtins.divmod": lambda a, b: tuple(operators.by_symbol(op, a, b) for op in ("//", "%")),
    "builtins.bool": lambda value: operators.truth(value),
    "builtins.int": lambda value: numbers.cast(_scalar(value), INT, "python"),
    "builtins.float": lambda value: numbers.cast(_scalar(value), FLOAT, "python"),
    "builtins.slice": lambda first, stop=_ABSENT, step=None, /: (
        slice(first) if stop is _ABSENT else slice(first, stop, step)
    ),
    "functools.partial": lambda function, /, *args, **kwargs: Partial(function, args, kwargs),
}


@rule("math.log")
def _log(value: Any, base: Any = None) -> Number:
    if base is None:
        return _math("log", value)
    return ufuncs.operate("divide", _log(value), _log(base))


def _count(name: str, *values: Any) -> Number:
    """A factorial or a binomial coefficient. It may not fit 64 bits, so it is held as a float."""
    for value in values:
        require(compare("ge", sizes.as_size(value), 0))
    whole = numbers.compute("rint", _special(name, *values))
    return numbers.cast(whole, dtypes.one_of([FLOAT, INT]), "either")


RULES["math.factorial"] = lambda n: _count("factorial", n)
RULES["math.comb"] = lambda n, k: _count("binom", n, k)


@rule("math.hypot")
def _hypot(*values: Any) -> Number:
    return functools.reduce(functools.partial(_math, "hypot"), values, numbers.as_number(0.0))


@rule("builtins.round")
def _round(number: Any, ndigits: Any = None) -> Any:
    require(numbers.type_of(number) != (BOOL, "numpy"))
    if ndigits is None:
        return _rounded("rint", number)
    if _scalar(number).flavour != "numpy":
        raise Unsupported("rounding a Python float to decimal places")
    return calls.call(np.round, number, ndigits)


def _examples(value: Any) -> list[Any]:
    """Python objects of each type that the value may have."""
    if isinstance(value, Number):
        own = {"f": 0.0, "i": 0, "b": False}[value.kind]
        numpys = [dtype.type(0) for dtype in dtypes.possible(value.dtype)]
        either = [own, *numpys, *(each.item() for each in numpys)]
        return {"python": [own], "numpy": numpys, "either": either}[value.flavour]
    for kind, example in ((Array, np.zeros(1)), (List, []), (Dict, {}), (tuple, ())):
        if isinstance(value, kind):
            return [example]
    raise Unsupported(f"asking for the type of {noun(value)}")


def _ask(question: Any, value: Any, *args: Any) -> Any:
    """The answer to `isinstance` or its like, which must not depend on the point."""
    if not isinstance(today(value), Symbolic) and type(value) is not tuple:
        return hoist(question, value, *args)
    try:
        answers = {question(example, *args) for example in _examples(value)}
    except TypeError:
        raise Unsupported(f"calling {question.__name__} with these arguments") from None
    if len(answers) > 1:
        raise Unsupported("asking for the type of a number that has different types")
    return answers.pop()


@rule("builtins.isinstance")
def _isinstance(value: Any, kinds: Any) -> Any:
    if isinstance(today(kinds), tuple):
        return any(_isinstance(value, kind) for kind in members_of(kinds))
    if isinstance(value, Instance | Record):
        return hoist(issubclass, value.kind, kinds)
    if isinstance(kinds, Known) and isinstance(today(value), Symbolic):
        hoist(repr, kinds)  # So that the recipe checks which class this is.
        if not isinstance(kinds.value, type(abstract.Number)):
            return False
        kinds = kinds.value
    return _ask(isinstance, value, kinds)


RULES["builtins.hasattr"] = lambda value, name: _ask(hasattr, value, constant(name))
RULES["builtins.type"] = lambda value: _ask(type, value)
RULES["numpy.isscalar"] = lambda element: _ask(np.isscalar, element)


@rule("builtins.callable")
def _callable(value: Any) -> Any:
    return getattr(value, "noun", "") in ("a function", "a method") or _ask(callable, value)


@rule("builtins.getattr")
def _getattr(owner: Any, name: Any, *default: Any) -> Any:
    require(isinstance(name, str) and len(default) <= 1)
    if default and not _ask(hasattr, owner, name):
        return default[0]
    return attributes.get(owner, name)


@rule("builtins.super")
def _super(*given: Any) -> attributes.Super:
    if given:
        return attributes.Super(*given)
    frame = translation().frames[-1]
    instance = frame.variables.get(frame.function.code.co_varnames[0])
    instance = cell_content(instance) if isinstance(instance, Cell) else instance
    return attributes.Super(cell_content(frame.variables["__class__"]), instance)


@rule("numpy.errstate")
def _errstate(**settings: Any) -> attributes.Context:
    if not {"ignore", "warn"}.issuperset(map(constant, settings.values())):
        raise Unsupported("np.errstate that does more than warn")
    return attributes.Context()


@rule("warnings.catch_warnings")
def _catch_warnings() -> attributes.Context:
    return attributes.Context()


@rule("warnings.simplefilter", "warnings.filterwarnings")
def _filter_warnings(action: Any, *_args: Any, **_kwargs: Any) -> None:
    """Harmless to drop: the calls made in Python at the starts have set the same filter."""
    if constant(action) != "ignore":
        raise Unsupported("a warnings filter other than 'ignore'")


@rule("copy.copy", "copy.deepcopy")
def _copy(x: Any) -> Any:
    return calls.call(np.copy, x) if isinstance(x, Array) else numbers.as_number(x)
