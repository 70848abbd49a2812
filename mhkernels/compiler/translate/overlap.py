"""Does a sum over an array while the loop before it is still filling that array.

A recursion waits on each result in turn, and leaves the processor idle. So every so many passes it
sums a stretch of the elements that it wrote a while ago, which then costs next to nothing. Only the
order of that sum changes. If the loop writes to such a stretch again, the sum starts afresh.
"""

import re
from typing import NamedTuple

from mhkernels.compiler.recipe import LANES
from mhkernels.compiler.translate import numbers
from mhkernels.compiler.translate.arrays import ROLLED
from mhkernels.compiler.translate.code import Block
from mhkernels.compiler.translate.fission import TAG, Line, replay, straight_run
from mhkernels.compiler.translate.state import now
from mhkernels.compiler.translate.values import Number

LAG = 32  # elements, so that they have been written by the time the processor looks ahead
MOST_SHIFT = 8  # how far beyond its own position a term may read
LABEL = re.compile(r"label %(\w+)")
SHIFTED = re.compile(r"= add (?:nsw )?i64 (?:(%v\d+), (\d+)|(\d+), (%v\d+))$")
# What touches no memory and cannot trap, and so can be done early.
PURE = re.compile(
    r"= (f?(add|sub|mul|cmp)|fdiv|fneg|icmp|and|or|xor|select|[su]itofp|[sz]ext|getelementptr) "
    r'|= call \w+ @"(llvm|mhkernels\.compiler\.math)\.'
)


class Sum(NamedTuple):
    """A loop from 0 that only adds to a total."""

    terms: list[Line]  # its body, up to the last term
    term: str
    at: str  # its index
    counter: str  # the addresses of its variables
    total: str
    stop: str


def overlap_sums() -> None:
    """Rewrite each long loop of the finished function that a suitable sum follows."""
    code = now.code
    by_label = {block.label: block for block in code.blocks}
    for before, header in code.recursions:
        if by_label.get(header.label) is not header:
            continue  # an attempt that was thrown away
        after, start = (by_label[label] for label in LABEL.findall(header.ending))
        blocks, found = straight_run(start, header), _sum_after(after, by_label)
        if not (blocks and found):
            continue
        body = [Line(block, text) for block in (header, *blocks) for text in block.lines]
        between = [Line(after, text) for text in after.lines]
        written, early = _written(body, found), _early(between, body, found)
        if written and early is not None:
            _rewrite(found, early, written, before, blocks[-1], after)


def _sum_after(after: Block, by_label: dict[str, Block]) -> Sum | None:
    header = by_label.get(after.ending.removeprefix("br label %"))
    if header is None or len(header.lines) != 2 or "= icmp slt" not in header.lines[1]:
        return None
    body = by_label[LABEL.findall(header.ending)[0]]
    if not body.ending.startswith(f"br label %{header.label}, !llvm.loop") or len(body.lines) < 6:
        return None
    *terms, load, add, store, _, _ = (Line(body, text) for text in body.lines)
    index = Line(header, header.lines[0])
    adds = "= fadd reassoc contract" in add.text and add.operands[:1] == [load.result]
    adds &= store.text.startswith("store double") and store.operands == [add.result, *load.operands]
    reads_only = all(PURE.search(t.text) or (t.result and TAG.search(t.text)) for t in terms)
    from_zero = after.lines[-1:] == [f"store i64 0, ptr {index.operands[0]}"]
    if not (adds and reads_only and from_zero and len(add.operands) == 2):
        return None
    stop = header.lines[1].rpartition(" ")[2]
    return Sum(terms, add.operands[1], index.result, index.operands[0], load.operands[0], stop)


def _written(body: list[Line], found: Sum) -> list[str]:
    """Each position at which a pass writes to what the sum reads; none, if that is not plain."""
    if any("call " in line.text and not _harmless(line) for line in body):
        return []
    made = {line.result: line.text for line in (*body, *found.terms)}

    def position(access: Line) -> str:
        return made.get(access.operands[-1], "").rpartition(" ")[2]

    stores = [line for line in body if not line.result and TAG.search(line.text)]
    positions: list[str] = []
    for load in found.terms:
        own = [store for store in stores if TAG.findall(store.text) == TAG.findall(load.text)]
        # An integer that is not yet written might be used as an index.
        plain = "= load double" in load.text and _is_near(position(load), found.at, made)
        if own and not plain:
            return []
        positions += map(position, own)
    return list(dict.fromkeys(positions)) if all(positions) else []


def _harmless(call: Line) -> bool:
    return bool(PURE.search(call.text)) or ".with.overflow." in call.text


def _is_near(position: str, index: str, made: dict[str, str]) -> bool:
    if shifted := SHIFTED.search(made.get(position, "")):
        name, shift = shifted[1] or shifted[4], int(shifted[2] or shifted[3])
        return name == index and shift <= MOST_SHIFT
    return position == index


def _early(between: list[Line], body: list[Line], found: Sum) -> list[Line] | None:
    """What the sum needs of the lines between the loops, or None if it cannot be had early."""
    changes = (line for line in between if "call " in line.text or not line.result)
    if any(
        TAG.search(line.text) or ("call " in line.text and not _harmless(line)) for line in changes
    ):
        return None
    needed = {found.stop, found.term, *(name for line in found.terms for name in line.operands)}
    lines = []
    for line in reversed(between):
        if line.result in needed:
            lines.append(line)
            needed.update(line.operands)
    written = {tag for line in body if not line.result for tag in TAG.findall(line.text)}
    steady = (PURE.search(x.text) or {*TAG.findall(x.text)} - written for x in lines)
    if any(line.result in needed for line in body) or not all(steady):
        return None
    return lines[::-1]


def _rewrite(
    found: Sum, early: list[Line], written: list[str], before: Block, latch: Block, after: Block
) -> None:
    code, again = now.code, latch.ending
    done, fence = numbers.Variable(numbers.INT), numbers.Variable(numbers.INT)
    total, valid = numbers.Variable(numbers.FLOAT), numbers.Variable(numbers.BOOL)
    code.block, names = before, dict[str, str]()
    replay(early, {}, numbers.as_number(0), names)
    for variable, value in ((done, 0), (fence, 0), (total, 0.0), (valid, True)):
        variable.set(value)

    code.block = latch
    positions = [Number(name, numbers.INT) for name in written]
    for position in positions:
        valid.set(numbers.both(valid.get(), numbers.compare("ge", position, fence.get())))
    first = done.get()
    with code.when(numbers.compare("eq", positions[0], numbers.add(first, LANES + LAG)).name):
        last = numbers.add(first, LANES)
        stop = Number(names.get(found.stop, found.stop), numbers.INT)
        with code.when(numbers.compare("le", last, stop).name):
            with code.loop("0", str(LANES), (ROLLED,)) as offset:
                at = numbers.add(first, Number(offset, numbers.INT))
                replay(found.terms, {}, at, own := names | {found.at: at.name})
                operands = f"double {total.get().name}, {own.get(found.term, found.term)}"
                total.set(Number(code.emit(f"fadd reassoc contract {operands}"), numbers.FLOAT))
            done.set(last)
            fence.set(numbers.add(last, MOST_SHIFT))
    code.block.ending = again

    code.block = after
    kept = valid.get().name
    start = code.emit(f"select i1 {kept}, i64 {numbers.both(done.get(), -LANES).name}, i64 0")
    code.do(f"store i64 {start}, ptr {found.counter}")
    part = code.emit(f"select i1 {kept}, double {total.get().name}, double 0.0")
    whole = code.emit(f"fadd double {part}, {code.emit(f'load double, ptr {found.total}')}")
    code.do(f"store double {whole}, ptr {found.total}")
