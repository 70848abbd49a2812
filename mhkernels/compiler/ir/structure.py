"""Gives a procedure as much structure as it can have: fewer blocks, and more counted loops."""

from collections import defaultdict

from mhkernels.compiler.ir.builder import TRUE, Builder
from mhkernels.compiler.ir.nodes import Block, Constant, Exit, Op, Procedure, Value


def predecessors(procedure: Procedure) -> defaultdict[Block, list[Block]]:
    found = defaultdict[Block, list[Block]](list)
    for block in procedure.blocks:
        for target in block.exit.targets if block.exit else ():
            found[target].append(block)
    return found


def restructure(procedure: Procedure) -> None:
    """Turn branches that only fail into guards, and `for` loops with no branch into `loop`s."""
    procedure.recursions.clear()
    for block in reversed(procedure.blocks):
        _guard_failures(block)
    count = 0
    while count != len(procedure.blocks):
        count = len(procedure.blocks)
        _drop_unreachable(procedure)
        _join_chains(procedure)
        before = predecessors(procedure)
        for header in procedure.blocks:
            if len(before[header]) == 2:
                _count_loop(header)
        _drop_unreachable(procedure)


def _guard_failures(block: Block) -> None:
    if block.exit is None or not block.exit.targets:
        return
    targets, condition = block.exit
    going = [target for target in targets if target.exit is not None]
    if not going:
        block.exit = None
    elif condition and len(going) == 1:
        builder = Builder(block)
        builder.guard(condition if targets[0] in going else builder.compute("xor", condition, TRUE))
        block.exit = Exit((going[0],))


def _drop_unreachable(procedure: Procedure) -> None:
    reached = {procedure.blocks[0]}
    for block in procedure.blocks:  # Each block is made after one that leads to it.
        if block in reached and block.exit:
            reached.update(block.exit.targets)
    procedure.blocks = [block for block in procedure.blocks if block in reached]


def _join_chains(procedure: Procedure) -> None:
    before, joined = predecessors(procedure), set[Block]()
    for block in procedure.blocks:
        while block not in joined and block.exit and len(block.exit.targets) == 1:
            (following,) = block.exit.targets
            if len(before[following]) > 1:
                break
            block.ops += following.ops
            block.exit = following.exit
            joined.add(following)
    procedure.blocks = [block for block in procedure.blocks if block not in joined]


def _count_loop(header: Block) -> None:
    """If the block heads a `for` loop with a body of one block, put the loop inside it."""
    match header.exit:
        case Exit(
            (after, latch), Op("xor", operands=(Op("lt", operands=(Op("get") as at, stop)), _))
        ) if latch.exit == Exit((header,)) and stop not in header.ops:
            steps = [op for op in latch.walk() if op.name == "set" and op.subject is at.subject]
        case _:
            return
    match steps:
        case [Op(operands=(Op("add", operands=(base, Constant(bits=1))),)) as step]:
            if base is not at or step not in latch.ops:
                return
        case _:
            return
    tests, header.ops = header.ops, []
    builder, renamed = Builder(header), dict[Value, Value]()
    with builder.loop(builder.copy(at, {}), stop) as index:
        for op in tests:
            renamed[op] = index if op is at else builder.copy(op, renamed)
        for op in latch.walk():
            op.operands = tuple(renamed.get(each, each) for each in op.operands)
        builder.block.ops += latch.ops
    header.ops += tests
    header.exit = Exit((after,))
