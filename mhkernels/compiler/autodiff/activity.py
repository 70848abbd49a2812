"""Which values, variables and buffers carry a derivative."""

from collections import defaultdict

from mhkernels.compiler.ir.nodes import Buffer, Foreign, Local, Procedure

# Their results change only in steps.
FLAT = ("floor", "ceil", "trunc", "rint", "to_float")


def active(procedure: Procedure, point: Buffer, result: Local) -> set[object]:
    """All that both depends on the point and leads to the result, in whatever order it is done."""
    uses, sources = defaultdict[object, list[object]](list), defaultdict[object, list[object]](list)

    def flows(source: object, target: object) -> None:
        uses[source].append(target)
        sources[target].append(source)

    for op in procedure.walk():
        floats = [each for each in op.operands if each.type == "f"]
        if isinstance(op.subject, Foreign):
            for buffer in filter(None, op.subject.arguments):
                if buffer.type == "f":
                    flows(buffer, op)
                    flows(op, buffer)
        elif op.name in ("set", "store") and floats:
            flows(floats[0], op.subject)
        elif op.type == "f" and op.name not in FLAT:
            for source in [op.subject] if op.name in ("get", "load") else floats:
                flows(source, op)
    return _reached(point, uses) & _reached(result, sources)


def _reached(start: object, edges: defaultdict[object, list[object]]) -> set[object]:
    found, pending = {start}, [start]
    while pending:
        fresh = set(edges[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found
