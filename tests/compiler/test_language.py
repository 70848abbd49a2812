"""Python's own meaning: control flow, numbers, containers, objects, and changes in place."""

import copy
import functools
import itertools
import math
import numbers
import operator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.compiler import compile_density

from .harness import agrees, compare, evaluate, vector_call

Y = np.random.default_rng(1).standard_normal(30)
ROWS = [(float(y), i % 3) for i, y in enumerate(Y)]
POINTS = [[0.4, -1.3, 2.2], [-0.8, 0.6, 3.7], [1.5, 1.1, 0.2], [-2.0, -0.1, 5.1]]
FUNCTIONS = []


def case(function):
    FUNCTIONS.append(function)
    return function


@case
def branches_and_short_circuits(x):
    a = x[0] > 0 and x[1] > 0 or not x[2] < 3  # noqa: RUF021
    b = x[0] if a else 2
    if -1 < x[0] < x[2] <= 4:
        b += 1
    elif x[1] in (0.6, 7):
        b = -b
    return b + (x[0] > 0 and x[1]) + (0 or x[2])


@case
def break_continue_else(x):
    total = 0
    for i, y in enumerate(Y, 2):
        if y < x[0]:
            continue
        if i > 6 * x[2]:
            break
        total += i * y
    else:
        total -= 100
    return total


@case
def while_loops(x):
    n, steps = int(10 * x[2]) + 1, 0
    while n != 1:
        steps += 1
        if n % 2:
            n = 3 * n + 1
            continue
        n //= 2
    while (steps := steps - 3) > 5:
        n += 1
    return steps + n / 10


@case
def return_from_nested_loops(x):
    for i in range(len(Y)):
        for j in reversed(range(i)):
            if Y[i] * Y[j] > x[2]:
                return i - j
    return -1.5


@case
def none_until_set(x):
    previous, total = None, 0.0
    for y in Y:
        if previous is not None:
            total += (y - x[0] * previous) ** 2
        previous = y
    return total + y


def _model_or_none(x):
    if x[0] < 0:
        return None
    return x[0] * Y


@case
def optional_result(x):
    model = _model_or_none(x)
    return -np.inf if model is None else model.sum()


@case
def number_that_becomes_an_array(x):
    total = 0
    for y in Y:
        total += x * y
    return total @ x


@case
def arrays_swapped_in_a_loop(x):
    old, new = Y * x[0], np.zeros(len(Y))
    for _ in range(20):
        new[1:] = 0.5 * (old[1:] + old[:-1])
        new[0] = x[1]
        old, new = new, old
    return old @ Y + new.sum()


@case
def arrays_made_from_each_other(x):
    a, b = Y * x[0], Y + x[1]
    for _ in range(20):
        a, b = 0.5 * b[::-1], a + 0.3 * b
    return a @ b


@case
def array_that_grows(x):
    path = np.array([x[0]])
    for y in Y:
        path = np.append(path, path[-1] * 0.5 + y)
    return path.std()


@case
def formula_is_not_changed_by_a_later_write(x):
    a = Y * x[0]
    b = a + 1
    a[3] = 100
    c = b * a
    a *= 2
    return b.sum() + c.sum() + a.sum()


@case
def views_share_their_elements(x):
    a = np.zeros((6, 5))
    row, column, same = a[1], a[:, 2], a
    row += x[0]
    column[::2] = x
    same.T[4] -= 1
    np.fill_diagonal(a, 3)
    spread = np.broadcast_to(row, (2, 5))
    np.einsum("ii->i", a[:5])[...] += x[1]
    np.exp(row, out=row)
    return a.ravel() @ Y + spread.sum()


@case
def long_chain_of_shifted_formulas(x):
    values = Y * x[0]
    for weight in (0.5,) * 25:
        values = weight * (values[1:] + values[:-1])
    return values.sum() + math.fsum([1e10, x[0], -1e10]) * 1e3


@case
def overlapping_assignment(x):
    a = Y * x[0]
    a[1:] += a[:-1]
    a[:] = a[::-1]
    a[a < 0] = x[1]
    a[[0, 0, 2]] += 1
    np.add.at(a, [0, 0, 2], x)
    a[5:].sort()
    a[:2].fill(x[2])
    return a @ Y


@case
def writes_to_its_argument_and_to_copies(x):
    x[0] *= 2
    y = Y.copy()
    y[1] = x[1]
    z = np.log(Y**2)[2:]
    z -= x[0]
    counts = np.zeros(3, dtype=int)
    counts[1] = x[2]
    return x.sum() + y.sum() + z.sum() + counts.sum()


@case
def lists(x):
    kept = [y * x[0] for y in Y if y > x[1]]
    table = [0] * len(Y)
    for i in range(1, len(Y)):
        table[i] = table[i - 1] + x[0]
    short = [1, x[0]] + [x[1]] * 2
    short[0] = short.pop()
    short.insert(0, 4)
    return sum(kept) + len(kept) + max(table) + min(short) + sorted(x)[0] + sum(table[3:9])


@case
def nested_comprehensions(x):
    kernel = np.array([[math.exp(-abs(a - b) * x[2]) for a in Y] for b in Y[:9]])
    pairs = [(y, y * x[0]) for y in Y]
    return kernel.sum(axis=0) @ Y + sum(a * b for a, b in pairs)


@case
def list_of_arrays(x):
    states = [x]
    for y in Y:
        states.append(0.5 * states[-1] + y)
    return np.array(states)[:, 1].sum() + np.stack(states).max() + np.concatenate(states)[7]


@case
def rows_of_data(x):
    return sum((y - x[group]) ** 2 for y, group in ROWS) + [1.5, 2, 3][int(x[2]) % 3]


RECORDS = [{"y": y, "arm": "ab"[group % 2], "at": Y[: 1 + group]} for y, group in ROWS]


@case
def long_list_of_records(x):
    means = {"a": x[0], "b": x[1]}
    total = sum((record["y"] - means[record["arm"]]) ** 2 for record in RECORDS)
    return total + sum(np.sum(record["at"] * x[2]) for record in RECORDS if record["arm"] != "a")


@case
def state_that_is_sometimes_replaced(x):
    state = np.zeros(3)
    for y in Y:
        if y > 0:
            state = 0.5 * state + x
        state[0] += y
    return state.sum()


def _terms_or_rejection(x):
    if x[0] < 0:
        return -np.inf
    return Y * x[0]


@case
def helper_with_two_kinds_of_result(x):
    return np.sum(_terms_or_rejection(x))


@case
def iterator_tools(x):
    total = sum(Y[i] * x[j] for i, j in itertools.product(range(len(Y)), range(3)))
    total += sum(x[i] * x[j] for i, j in np.ndindex(3, 2)) + sum(filter(lambda a: a > 0, x))
    return total + max(itertools.accumulate(Y * x[0])) + math.dist(x, (0, 1, 2))


@case
def dicts(x):
    params = {f"p{i}": x[i] for i in range(3)}
    params = {**params, "extra": 2}
    params["p0"] += params.get("missing", 1)
    totals = dict(low=0, high=0)  # noqa: C408
    for y in Y:
        totals["low"] += y * x[0]
    return sum(params.values()) + totals["low"] + ("p1" in params) + len(totals)


@case
def containers_chosen_by_a_branch(x):
    if x[0] > 0:
        pair, named, point = [x[0], Y * 2], {"a": 1, "b": Y}, Point(1, x[1])
    else:
        pair, named, point = [3, Y * x[1]], {"a": x[2], "b": Y + x[0]}, Point(x[2], 2)
    return pair[0] + pair[1] @ named["b"] + named["a"] + point.length()


@case
def list_that_is_replaced_on_each_pass(x):
    state = [1, 0]
    for y in Y:
        state = [a + 0.1 * b for a, b in zip(state, [state[1], y - x[0] * state[0]], strict=True)]
    return state[0]


@case
def array_that_is_set_on_some_passes(x):
    kept, last = None, None
    for y in Y:
        if y > x[2] - 3:
            kept = Y[: int(3 + abs(y))] * x[0]
        if y > x[0]:
            last = y
    return (0 if kept is None else kept.sum()) + (1 if last else 2)


@case
def editing_lists_and_dicts(x):
    values = list(x)
    values[:2] = [5]
    values += (x[0] * y for y in Y[:3])
    values.reverse()
    long = [x[0]]
    long.extend(Y * x[1])
    options = dict([("a", x[0]), ("b", 2)])  # noqa: C406
    options.update(c=3)
    del options["b"]
    options.setdefault("d", x[2])
    rates = {0: x[0], 1: x[1], 2: 7}
    table = [[a * b for a in Y] for b in Y * x[0]]
    total = sum(sum(row) for row in table) + sum(rates[group] for _, group in ROWS)
    return total + values[0] + np.std(long) + sum(options.values()) + bool(long) + bool(options)


@case
def sequences_under_operators(x):
    joined = (x[0],) + (1, 2) + (x[1],) * 2
    total = sum(joined) + ((x[0], 1) == (0.4, 1)) + (x[0] == "a") + np.sum([1, 2] - x[0])
    total += (0.4 in x) + (int(x[2]) in {2, 5}) + sum(range(int(x[2]) + 4)[1::2])
    return total + math.isclose(x[0], 0.4) + sum(itertools.chain(x, [1])) + sum(x.tolist())


@case
def python_integers(x):
    k = int(5 * x[0])
    bits = (k & 6) + (k | 1) + (k ^ 3) + ~k + (k >> 1) + (abs(k) << 2) + -k + +k
    return bits + k**2 + 2 ** abs(k) + k // 3 + k % -3 + k / 7 + (k > 0) + (k > 1) * (k < 5)


@case
def closures(x):
    total = 0

    def add(value, *more, weight=2, **others):
        nonlocal total
        total += weight * (value + sum(more)) + len(others)

    for y in Y:
        add(y * x[0])
    add(*x, **{"weight": x[1], "unused": 0})
    scaled = functools.partial(lambda a, b: a - b, b=x[2])
    return total + sum(map(scaled, Y)) + functools.reduce(operator.mul, x)


def _power(value, exponent):
    return 1 if exponent == 0 else value * _power(value, exponent - 1)


def _squares(values):
    for value in values:
        yield value * value


@case
def recursion_and_generators(x):
    pairs = sum(a * b for a, b in itertools.combinations(x, 2))
    return _power(x[0], 5) + math.fsum(_squares(Y * x[1])) + pairs + math.prod(x)


class Point(NamedTuple):
    a: float
    b: float

    def length(self):
        return math.hypot(self.a, self.b)


@dataclass(frozen=True)
class Frozen:
    value: float


class Base:
    offset = 2.0

    def __init__(self, slope):
        self.slope = slope

    def __call__(self, t):
        return self.slope * t + self.offset


class Child(Base):
    def __init__(self, slope, bend=0.5):
        super().__init__(slope)
        self.bend = bend

    @property
    def double(self):
        return 2 * self.bend

    def __call__(self, t):
        return super().__call__(t) + self.double * t**2


@case
def objects_made_in_the_function(x):
    point, space = Point(x[0], b=x[1]), SimpleNamespace(value=x[2])
    return Child(x[0])(Y).sum() + point.length() + point[1] + space.value + Frozen(x[1]).value


@case
def questions_about_types(x):
    total = isinstance(x, np.ndarray) + isinstance(x[0], (int, float)) + np.isscalar(x)
    total += isinstance(Point(x[0], 1), Point) + isinstance(x[0], numbers.Real) + (type(x) is list)
    total += hasattr(x, "__len__") + callable(np.exp) + (x.shape == (3,))
    return total + copy.copy(x)[0] + getattr(Base, "missing", 4)


@case
def math_module(x):
    a = float(x[0])
    rounded = math.floor(a) + math.ceil(a) + round(a) + int(a) + divmod(a, 0.3)[1]
    counts = math.factorial(int(x[2])) + math.comb(7, int(x[2]))
    return rounded + counts + math.log(x[2], 3) + math.lgamma(x[2]) + math.erf(a) + math.atan2(a, 2)


@case
def order_of_arithmetic_is_kept(x):
    t = 2.45e6 + x[2] * 1e-7
    return (t - 2.45e6 - x[0] * 1e-7) * 1e7 + np.floor((49 + 0 * x[0]) / 49.0)


@case
def handled_exception_is_not_compiled(x):
    try:
        if x[2] > 100:
            raise ValueError(f"{x!r} is too large: {x[2]:.2f}")
        return math.sqrt(x[2])
    except ValueError:
        print("never compiled")
        return -np.inf
    finally:
        del x


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_matches_python(function):
    agrees(function, POINTS)


def unbound_on_one_path(x):
    if x[0] > 0:
        value = 1.0
    return value


def short_right_hand_side(x):
    total = np.zeros(4)
    total += Y[: 3 + int(x[0])]
    return total.sum()


def short_out(x):
    return np.exp(Y[:4], out=np.zeros(3 + int(x[0]))).sum()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -math.log(x[0]),
        lambda x: 1 / float(x[0]),
        lambda x: 1 // int(x[0]),
        lambda x: max(-5, math.log(x[0] - 0.5)),
        lambda x: math.exp(1000 - 1000 * x[0]),
        lambda x: float(x[0]) ** -1,
        lambda x: (float(x[0]) - 0.5) ** 0.5,
        lambda x: int(x[0] / x[0]),
        lambda x: (1, 2)[3 - 2 * int(x[0])],
        unbound_on_one_path,
        short_right_hand_side,
        short_out,
    ],
)
def test_stops_at_the_first_point_where_python_raises(function):
    call = vector_call(function, 1)
    assert compare(call, [[1.0], [0.0]]) == []
    assert evaluate(compile_density(call, Output()), [[1.0], [1.0], [0.0], [1.0]])[0] == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda k: 2**k,
        lambda k: k**-1,
        lambda k: k * 2**60 * 4 / 2**60,
        lambda k: (1 << k) / 3,
        lambda k: -7 // k + -7 % k,
        lambda k: math.factorial(abs(k)) // math.factorial(abs(k) - 1),
    ],
)
def test_python_integers_are_never_wrapped_or_truncated(function):
    call = Call(function, (Slot("k", 0, (), integer=True),))
    assert [1] not in compare(call, [[-1], [0], [1], [3], [25], [64]])


def test_numpy_scalars_give_inf_and_nan():
    agrees(lambda x: 1 / x[0] + np.log(x[1]) + max(x[1], np.nan), [[0, 1], [1, 0], [1, -1]])


def recursion_with_logs(x, y):
    variance, total, count = 1.0, 0.0, 0
    for value in y:
        total -= math.log(variance)
        total = total - (value - x[0]) ** 2 / variance + np.log1p(x[2])
        count += np.exp(-variance)
        variance = x[1] + 0.2 * value**2 + 0.5 * variance
    return total + count


@pytest.mark.parametrize("length", [24, 255, 256, 257, 1000])
def test_terms_are_taken_out_of_a_recursion(length):
    """In batches, so lengths around a whole one matter. The last point fails on a late pass."""
    y = np.linspace(3, 0, length)
    points = [[0.1, 0.2, 0.3], [1.0, 2.0, 0.0], [0.0, -0.1, 0.0]]
    call = vector_call(recursion_with_logs, 3, y)
    assert compare(call, points, rtol=1e-13) == []
    assert evaluate(compile_density(call, Output()), points)[0] == 2


def test_terms_are_added_in_the_users_order():
    def density(x, y):
        total = 0.0
        for value in y:
            total += value * np.exp(x[0] * value)
        return total

    y = np.tile([1e16, 1.0, -1e16, 1.0], 100)
    assert evaluate(compile_density(vector_call(density, 1, y), Output()), [0.0])[1].item() == 1.0
