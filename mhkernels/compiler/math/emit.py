"""Write a scalar function as arithmetic on `Value`s, and have it emitted as LLVM IR.

Numba spends tens of milliseconds on each function that it compiles, however small. A function
made by `emitted` skips that pipeline: its body runs once per LLVM module, and each operator appends
one instruction. Such code has no branches and touches no memory, so LLVM can vectorise a loop
around it and hoist whatever does not change.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast, overload

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

DOUBLE = ir.DoubleType()
INT64 = ir.IntType(64)
# Multiply-adds fuse where the CPU can. Numba adds the caller's fastmath flags only to instructions
# that have none, so this flag also shields ours from being reordered.
FLAGS = ("contract",)

Operand: TypeAlias = "Value | float"


def _arithmetic(name: str, *, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def operator(self: "Value", other: Operand) -> "Value":
        operands = (self.llvm, self.lift(other))[:: -1 if reflected else 1]
        if self.llvm.type == DOUBLE:
            return self.wrap(getattr(self.builder, "f" + name)(*operands, flags=FLAGS))
        return self.wrap(getattr(self.builder, name)(*operands))

    return operator


def _comparison(symbol: str) -> Callable[["Value", Operand], "Value"]:
    def operator(self: "Value", other: Operand) -> "Value":
        if self.llvm.type == DOUBLE:
            return self.wrap(
                self.builder.fcmp_ordered(symbol, self.llvm, self.lift(other), "", FLAGS)
            )
        return self.wrap(self.builder.icmp_unsigned(symbol, self.llvm, self.lift(other)))

    return operator


class Value:
    """A float64, its bits as an unsigned integer, or a truth value, in the code being emitted."""

    def __init__(self, builder: ir.IRBuilder, llvm: ir.Value) -> None:
        self.builder = builder
        self.llvm = llvm

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __sub__ = _arithmetic("sub")
    __rsub__ = _arithmetic("sub", reflected=True)
    __truediv__ = _arithmetic("div")
    __rtruediv__ = _arithmetic("div", reflected=True)
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> "Value":
        return self.wrap(self.builder.fneg(self.llvm))

    def __invert__(self) -> "Value":
        return self.wrap(self.builder.not_(self.llvm))

    def __abs__(self) -> "Value":
        return instruction("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("Emitted code cannot branch: use where(), & and |.")

    def wrap(self, llvm: ir.Value) -> "Value":
        return Value(self.builder, llvm)

    def lift(self, other: Operand, kind: ir.Type = None) -> ir.Value:
        """`other` in LLVM's terms. A Python number takes this value's type, unless given one."""
        if isinstance(other, Value):
            return other.llvm
        kind = self.llvm.type if kind is None else kind
        return kind(float(other) if kind == DOUBLE else other)

    def constant(self, number: float) -> "Value":
        return self.wrap(DOUBLE(number))

    def as_bits(self) -> "Value":
        return self.wrap(self.builder.bitcast(self.llvm, INT64))

    def as_float(self) -> "Value":
        return self.wrap(self.builder.bitcast(self.llvm, DOUBLE))

    def exponent_field(self) -> "Value":
        """The top 12 bits as a signed number. Before AVX-512, vectors convert only from 32 bits."""
        top = self.builder.trunc((self >> 32).llvm, ir.IntType(32))
        return self.wrap(self.builder.sitofp(self.builder.ashr(top, top.type(20)), DOUBLE))


def instruction(name: str, first: Value, *others: Operand) -> Value:
    """One of LLVM's own float64 operations, such as "sqrt" or "copysign"."""
    operands = [first.llvm, *map(first.lift, others)]
    signature = ir.FunctionType(DOUBLE, [DOUBLE] * len(operands))
    callee = cgutils.get_or_insert_function(first.builder.module, signature, f"llvm.{name}.f64")
    return first.wrap(first.builder.call(callee, operands))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    choices = condition.lift(if_true, DOUBLE), condition.lift(if_false, DOUBLE)
    return condition.wrap(condition.builder.select(condition.llvm, *choices))


def usually(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """`where`, with a hint that lets scalar code jump over the rare case."""
    choice = where(condition, if_true, if_false)
    module, weight = condition.builder.module, ir.IntType(32)
    choice.llvm.set_metadata(
        "prof", module.add_metadata(["branch_weights", weight(2000), weight(1)])
    )
    return choice


def at_least(x: Value, low: Operand) -> Value:
    """The larger of the two, and NaN if x is."""
    return where(x < low, low, x)


def at_most(x: Value, high: Operand) -> Value:
    """The smaller of the two, and NaN if x is."""
    return where(x > high, high, x)


def copysign(x: Value, sign: Operand) -> Value:
    return instruction("copysign", x, sign)


def is_nan(x: Value) -> Value:
    return ~x.equals(x)


def is_integer(x: Value) -> Value:
    """True at infinity. Rounds by addition, as the oldest x86 CPUs have no instruction for it."""
    size = at_most(abs(x), 2.0**52)
    return size.equals((size + 2.0**52) - 2.0**52)


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Lowest power first. Estrin's scheme, whose chain of dependent steps is the shortest."""
    if len(coefficients) == 2:
        return coefficients[0] + x * coefficients[1]
    pairs = [
        low + x * high for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


class Scalar(Protocol):
    """A function of float64s that Python, Numba code and other emitted functions can all call."""

    __name__: str

    @overload
    def __call__(self, *arguments: float) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *arguments: Operand) -> Value: ...


def emitted(
    in_python: Callable[..., Any], name: str | None = None, arity: int | None = None
) -> Callable[[Callable[..., Value]], Scalar]:
    """Make a `Scalar` that is the decorated body in compiled code and `in_python` elsewhere.

    `name` must be unique, and defaults to the body's; `arity` to its number of parameters.
    """

    def decorate(body: Callable[..., Value]) -> Scalar:
        count = arity or body.__code__.co_argcount
        label = name or body.__name__

        def call(builder: ir.IRBuilder, operands: Sequence[ir.Value]) -> ir.Value:
            return builder.call(
                _define(builder.module, f"mhkernels.{label}", count, body), operands
            )

        @functools.wraps(body, assigned=("__module__", "__doc__"))
        def function(*arguments: Any) -> Any:
            for argument in arguments:
                if isinstance(argument, Value):
                    operands = [argument.lift(each) for each in arguments]
                    return argument.wrap(call(argument.builder, operands))
            with np.errstate(all="ignore"):
                return in_python(*arguments)

        function.__name__ = function.__qualname__ = label
        _register(function, count, call)
        return cast(Scalar, function)

    return decorate


def _define(module: ir.Module, symbol: str, arity: int, body: Callable[..., Value]) -> ir.Function:
    if symbol not in module.globals:
        function = ir.Function(module, ir.FunctionType(DOUBLE, [DOUBLE] * arity), symbol)
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        result = body(*(Value(builder, argument) for argument in function.args)).llvm
        if getattr(result, "opname", None) == "fmul":
            # Fused with a caller's sum, a final product would not overflow. This flag does nothing.
            result.flags = ["afn"]
        builder.ret(result)
    return module.globals[symbol]


def _register(function: Callable[..., Any], arity: int, call: Callable[..., ir.Value]) -> None:
    """Teach Numba the function. It casts integers, booleans and float32 to float64 for us."""
    signature = types.float64(*[types.float64] * arity)

    def typer(*arguments: types.Type) -> Any:
        real = types.Float | types.Integer | types.Boolean
        return signature if all(isinstance(argument, real) for argument in arguments) else None

    parameters = [
        inspect.Parameter(f"x{i}", inspect.Parameter.POSITIONAL_ONLY) for i in range(arity)
    ]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    type_callable(function)(lambda _context: typer)
    lower_builtin(function, *signature.args)(
        lambda _context, builder, _types, args: call(builder, args)
    )
