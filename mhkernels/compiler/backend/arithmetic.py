"""The LLVM instruction for each pure operation of the IR."""

from mhkernels.compiler.ir.nodes import Constant, Op

REGISTERS = {"f": "double", "i": "i64", "b": "i1", None: "void"}
INTRINSICS = frozenset(
    "copysign maximum minimum maxnum minnum fabs sqrt floor ceil trunc rint fma smin smax".split()  # noqa: SIM905
)
# By name and the type of the last operand. {0} is the first operand, and {t0} is it with its type.
# Each line but the last gives {r}, for the next to use.
TEMPLATES = {
    **{(n, "f"): f"f{n} {{flags}} {{t0}}, {{1}}" for n in ("add", "sub", "mul", "div", "rem")},
    **{(n, "f"): f"fcmp o{n} {{t0}}, {{1}}" for n in ("lt", "le", "gt", "ge", "eq")},
    **{(n, "i"): f"icmp s{n} {{t0}}, {{1}}" for n in ("lt", "le", "gt", "ge")},
    **{(n, "b"): f"icmp u{n} {{t0}}, {{1}}" for n in ("lt", "le", "gt", "ge")},
    **{(n, type): f"icmp {n} {{t0}}, {{1}}" for n in ("eq", "ne", "ult") for type in "ib"},
    **{("select", type): "select {t0}, {t1}, {t2}" for type in "fib"},
    ("ne", "f"): "fcmp une {t0}, {1}",
    ("neg", "f"): "fneg {t0}",
    ("to_float32", "f"): "fptrunc {t0} to float\nfpext float {r} to double",
    ("to_float", "i"): "sitofp {t0} to double",
    ("to_float", "b"): "uitofp {t0} to double",
    ("to_int", "f"): "fptosi {t0} to i64",
    ("to_int", "b"): "zext {t0} to i64",
    ("bitcast", "f"): "bitcast {t0} to i64",
    ("bitcast", "i"): "bitcast {t0} to double",
    # Before AVX-512, vectors convert to floats only from 32 bits.
    ("exponent", "i"): (
        "lshr {t0}, 32\ntrunc i64 {r} to i32\nashr i32 {r}, 20\nsitofp i32 {r} to double"
    ),
}


def template(op: Op) -> list[str]:
    """The instructions for an operation that is not one of the `INTRINSICS`."""
    same_name = f"{op.name} {{flags}} {{t0}}, {{1}}"
    return TEMPLATES.get((op.name, op.operands[-1].type or ""), same_name).split("\n")


def literal(constant: Constant) -> str:
    return f"0x{constant.bits:016X}" if constant.type == "f" else str(constant.number).lower()
