"""Lets a scalar function be written as Python arithmetic, and turns it into a function of the IR.

The body runs once, on `Expression`s, and each operator appends one operation. Such code has no
branches and touches no memory, so LLVM can vectorise a loop around it and hoist whatever does not
change.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

from mhkernels.compiler.ir.builder import Builder
from mhkernels.compiler.ir.nodes import Block, Constant, External, Function, Op, Type, Value

Operand: TypeAlias = "Expression | float"
Operator: TypeAlias = Callable[["Expression", Operand], "Expression"]


def _arithmetic(name: str, *, reflected: bool = False) -> Operator:
    def operator(self: "Expression", other: Operand) -> "Expression":
        operands = (self.value, self.lift(other))[:: -1 if reflected else 1]
        # Multiply-adds fuse where the CPU can.
        flags = ("contract",) if self.value.type == "f" else ()
        return self.wrap(self.builder.compute(name, *operands, flags=flags))

    return operator


def _comparison(name: str) -> Operator:
    def operator(self: "Expression", other: Operand) -> "Expression":
        is_unsigned = self.value.type == "i" and name != "eq"
        return operation("u" * is_unsigned + name, self, other)

    return operator


class Expression:
    """A float64, its bits as an unsigned integer, or a truth value, in the function being made."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__ = _arithmetic("sub")
    __rsub__ = _arithmetic("sub", reflected=True)
    __truediv__ = _arithmetic("div")
    __rtruediv__ = _arithmetic("div", reflected=True)
    __and__ = _arithmetic("and")
    __or__ = _arithmetic("or")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__ = _comparison("lt")
    __le__ = _comparison("le")
    __gt__ = _comparison("gt")
    __ge__ = _comparison("ge")
    equals = _comparison("eq")

    def __neg__(self) -> "Expression":
        return operation("neg", self)

    def __invert__(self) -> "Expression":
        return self ^ True

    def __abs__(self) -> "Expression":
        return operation("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("A scalar function cannot branch: use where(), & and |.")

    def wrap(self, value: Value) -> "Expression":
        return Expression(self.builder, value)

    def lift(self, other: Operand, type: Type | None = None) -> Value:
        """`other` as a value of the IR. A Python number takes this one's type, unless given one."""
        if isinstance(other, Expression):
            return other.value
        return Constant.of(other, type or self.value.type or "f")

    def constant(self, number: float) -> "Expression":
        return self.wrap(Constant.of(number, "f"))

    def as_bits(self) -> "Expression":
        return operation("bitcast", self)

    as_float = as_bits


def operation(name: str, first: Expression, *others: Operand) -> Expression:
    """One of the IR's own operations, such as "sqrt" or "copysign"."""
    return first.wrap(first.builder.compute(name, first.value, *map(first.lift, others)))


def external(callee: External, first: Expression, *others: Operand) -> Expression:
    """A call of a C function, which LLVM may hoist out of a loop or drop."""
    return first.wrap(first.builder.call(callee, first.value, *map(first.lift, others)))


def fall_back(
    rare: Expression, callee: External, *arguments: Expression, otherwise: Expression
) -> Expression:
    """Call a C function only where `rare` holds, and leave the loop around it vectorisable."""
    values = (each.value for each in (rare, otherwise, *arguments))
    return rare.wrap(rare.builder.call_if(callee, *values))


def where(condition: Expression, if_true: Operand, if_false: Operand, *flags: str) -> Expression:
    choices = condition.lift(if_true, "f"), condition.lift(if_false, "f")
    return condition.wrap(
        condition.builder.compute("select", condition.value, *choices, flags=flags)
    )


def usually(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    """`where`, with a hint that lets scalar code jump over the rare case."""
    return where(condition, if_true, if_false, "likely")


def at_least(x: Expression, low: Operand) -> Expression:
    """The larger of the two, and NaN if x is."""
    return where(x < low, low, x)


def at_most(x: Expression, high: Operand) -> Expression:
    """The smaller of the two, and NaN if x is."""
    return where(x > high, high, x)


def copysign(x: Expression, sign: Operand) -> Expression:
    return operation("copysign", x, sign)


def is_nan(x: Expression) -> Expression:
    return ~x.equals(x)


def is_integer(x: Expression) -> Expression:
    """True at infinity. Rounds by addition, as the oldest x86 CPUs have no instruction for it."""
    size = at_most(abs(x), 2.0**52)
    return size.equals((size + 2.0**52) - 2.0**52)


def polynomial(x: Expression, coefficients: Sequence[Operand]) -> Expression:
    """Lowest power first. Estrin's scheme, whose chain of dependent steps is the shortest."""
    if len(coefficients) == 2:
        return coefficients[0] + x * coefficients[1]
    pairs = [
        low + x * high for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


class Scalar:
    """A function of float64s, which densities and other such functions call. Also a decorator.

    `name` must be unique, and defaults to the body's; `arity` to its number of parameters.
    """

    def __init__(
        self, body: Callable[..., Expression], name: str | None = None, arity: int | None = None
    ) -> None:
        self._body = body
        self.name = name or body.__name__
        self.arity = arity or body.__code__.co_argcount

    @cached_property
    def function(self) -> Function:
        builder = Builder(Block())
        parameters = tuple(Op("parameter", "f") for _ in range(self.arity))
        result = self._body(*(Expression(builder, each) for each in parameters)).value
        if isinstance(result, Op) and result.name == "mul":
            result.flags = ()  # Fused with a caller's sum, a final product would not overflow.
        return Function(self.name, parameters, builder.block, result)

    def __call__(self, *arguments: Operand) -> Expression:
        """At least one argument must be an `Expression`."""
        some = next(each for each in arguments if isinstance(each, Expression))
        return some.wrap(some.builder.call(self.function, *(some.lift(a, "f") for a in arguments)))
