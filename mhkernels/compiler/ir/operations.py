"""The operations of the IR, and their types.

Besides the arithmetic in `SIGNATURES`, there are these:

    input                    the context's word number `subject`
    parameter                of a `Function`
    get, set value           a `Local`
    load index               an element of a `Buffer`
    store index, value
    reserve count            make room in a scratch buffer, keeping what is there
    call floats...           a `Function` or an `External`
    call_if rare, usual, floats...     an `External` where `rare` holds, and otherwise `usual`
    foreign address, ...     a `Foreign` routine
    reversal                 a `Reversal`, which differentiation takes out
    guard condition          hand the point back unless it holds
    if condition             run the body if it holds
    loop start, stop         run the body for each index, for which the operation itself stands
    spend passes             count work towards the next poll
    poll                     count one pass, and now and then ask whether the run must stop

Flags: "contract" lets a product fuse with a sum, "reassoc" lets a total be reordered, and "nsw"
says that an integer cannot overflow. "nsz" ignores the sign of a zero. A `select` may be "likely".
A loop is "innermost" if it runs along memory and should be vectorised, or "rolled" if it must not
be unrolled.
"""

from typing import cast

from mhkernels.compiler.ir.nodes import Foreign, Op, Type

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
# Names, and each way to use them as "operands>result".
_TABLE = {
    "add sub mul": "ff>f ii>i bb>b",
    "div rem copysign maximum minimum maxnum minnum": "ff>f",
    "neg fabs sqrt floor ceil trunc rint to_float32": "f>f",
    "fma": "fff>f",
    "sdiv udiv srem smin smax shl ashr lshr": "ii>i",
    "and or xor": "ii>i bb>b",
    "ult add_overflows sub_overflows mul_overflows": "ii>b",
    " ".join(COMPARISONS): "ff>b ii>b bb>b",
    "select": "bff>f bii>i bbb>b",
    "to_float": "i>f b>f",
    "to_int": "f>i b>i",
    "bitcast": "f>i i>f",
    "exponent": "i>f",  # the top 12 bits, as a signed number
}
SIGNATURES = {
    name: {operands: cast(Type, result) for operands, result in (use.split(">") for use in uses)}
    for names, uses in ((names.split(), uses.split()) for names, uses in _TABLE.items())
    for name in names
}
# These need a guard before them.
_PARTIAL = ("sdiv", "udiv", "srem", "to_int")


def is_pure(op: Op) -> bool:
    """Whether it touches no memory and is defined everywhere, and so can be done at any time."""
    return op.name == "call" or (op.name in SIGNATURES and op.name not in _PARTIAL)


def written_by(op: Op) -> set[object]:
    """The variables and buffers that the operation, or any nested in it, may change."""
    written: set[object] = set()
    for each in op.body.walk() if op.body else [op]:
        if isinstance(each.subject, Foreign):
            written.update(filter(None, each.subject.arguments))
        elif each.name in ("set", "store"):
            written.add(each.subject)
    return written
