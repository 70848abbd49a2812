"""Takes exp, log and their like out of a recursion, so that they can be vectorised.

In `total += log(variance) + ...`, nothing that later passes compute depends on the term. So the
loop only saves what the terms need. Every so many passes, a second loop computes them side by side
and a third adds them up, in the user's order: no arithmetic is rearranged.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from mhkernels.compiler.translate import numbers
from mhkernels.compiler.translate.code import FAILS, SCALAR_PREFIX, Block
from mhkernels.compiler.translate.memory import Buffer, new_buffer
from mhkernels.compiler.translate.state import now
from mhkernels.compiler.translate.values import Number

BATCH = 256
NAME = re.compile(r"%v\d+")
TAG = re.compile(r"!tbaa !\d+")
CHECK = re.compile(r"br i1 (\S+), label %(\w+), label %(\w+), !prof")
VARIABLE = re.compile(r"(%v\d+) = load \w+, ptr (%v\d+)$")
# What can be done later instead: arithmetic on doubles that touches no memory.
MOVABLE = re.compile(r'= (f(add|sub|mul|div|neg|cmp) |select i1 \S+ double|call double @")')
GIVES_DOUBLE = re.compile(
    r"= (f(add|sub|mul|div|rem|neg) |\w+ double[ ,]|select i1 \S+ double|.* to double)"
)


@dataclass(eq=False)
class Line:
    block: Block
    text: str

    def __post_init__(self) -> None:
        names = NAME.findall(self.text)
        self.result: str = names.pop(0) if self.text.startswith("%") else ""
        self.operands: list[str] = names
        self.is_costly = SCALAR_PREFIX in self.text


class Deferred(NamedTuple):
    """What leaves the loop, the values that it needs, and the address of each total."""

    terms: list[Line]
    checks: list[Line]
    sums: list[Line]
    saved: list[str]
    totals: dict[str, str]


class Body:
    """A loop body that runs straight through, apart from checks."""

    def __init__(self, header: Block, blocks: list[Block]) -> None:
        self.lines = [Line(block, text) for block in blocks for text in block.lines]
        self.checks = [Line(b, b.ending) for b in blocks if CHECK.match(b.ending)]
        self.variables = {m[1]: m[2] for text in header.lines if (m := VARIABLE.match(text))}
        self.users: defaultdict[str, list[Line]] = defaultdict(list)
        for line in (*self.lines, *self.checks):
            for name in line.operands:
                self.users[name].append(line)
        written = {tag for each in self.lines if not each.result for tag in TAG.findall(each.text)}
        self.varying = {name for text in header.lines for name in NAME.findall(text)[:1]}
        for line in self.lines:
            untagged = "= load" in line.text and not TAG.search(line.text)
            changes = untagged or written.intersection(TAG.findall(line.text))
            if changes or re.search(r"call \w+ %", line.text) or self.varying & {*line.operands}:
                self.varying.add(line.result)

    def needed_only_by(self, ends: list[Line]) -> list[Line]:
        """The arithmetic that changes from pass to pass and leads to nothing but these lines."""
        found = set(ends)
        for line in reversed(self.lines):
            movable = MOVABLE.search(line.text) and line.result in self.varying
            if movable and found.issuperset(self.users[line.result]):
                found.add(line)
        return [line for line in self.lines if line in found and line not in ends]

    def total(self, name: str) -> list[Line]:
        """The additions to a variable and the store that ends them, if that is its only use."""
        chain, address = [], self.variables[name]
        while len(self.users[name]) == 1:
            (line,) = self.users[name]
            chain.append(line)
            if line.text == f"store double {name}, ptr {address}" and len(chain) > 1:
                return chain
            if not re.search("= f(add|sub) ", line.text):
                break
            name = line.result
        return []


def straight_run(start: Block, header: Block) -> list[Block]:
    by_label = {block.label: block for block in now.code.blocks}
    blocks = [start]
    while (ending := blocks[-1].ending) != f"br label %{header.label}":
        check = CHECK.match(ending)
        if not check or by_label[check[3]].ending != FAILS:
            return []
        blocks.append(by_label[check[2]])
    return blocks


def split(before: Block, header: Block, is_last: Number, polls: bool) -> bool:
    """Rewrite the loop, if it can be and that pays. `is_last` is true on its last pass."""
    code = now.code
    start = next(b for b in code.blocks if header.ending.endswith(f"label %{b.label}"))
    if not (blocks := straight_run(start, header)):
        return False
    body = Body(header, blocks)
    totals = {name: chain for name in body.variables if (chain := body.total(name))}
    sums = [line for line in body.lines if any(line in chain for chain in totals.values())]
    if len(sums) != sum(map(len, totals.values())):
        return False  # One total is added to another.
    # A check stays where it is, and may guard an index, unless it needs a costly term.
    costly: set[str] = set()
    for line in body.needed_only_by([*sums, *body.checks]):
        if line.is_costly or costly.intersection(line.operands):
            costly.add(line.result)
    checks = [check for check in body.checks if costly.intersection(check.operands)]
    terms = body.needed_only_by([*sums, *checks])
    # If a costly call stays, the processor already does the rest while it waits for that.
    calls = [line for line in body.lines if line.is_costly and line.result in body.varying]
    if not calls or not set(terms).issuperset(calls):
        return False
    computed = {line.result for line in terms}
    own = computed | {line.result for line in sums} | totals.keys()
    needed = {name for line in (*terms, *sums) for name in line.operands} - own
    saved = sorted(needed & body.varying)
    definitions = {line.result: line.text for line in body.lines}
    definitions |= {text.partition(" ")[0]: text for text in header.lines}
    if not all(GIVES_DOUBLE.search(definitions[name]) for name in saved):
        return False
    addresses = {name: body.variables[name] for name in totals}
    _rewrite(Deferred(terms, checks, sums, saved, addresses), before, blocks[-1], is_last, polls)
    code.jump(header)
    return True


def _rewrite(work: Deferred, before: Block, latch: Block, is_last: Number, polls: bool) -> None:
    code = now.code
    for line in (*work.terms, *work.sums):
        line.block.lines.remove(line.text)
    for check in work.checks:
        check.block.ending = check.text.replace(check.operands[0], "true", 1)
    filled = numbers.Variable(numbers.INT)
    code.block = before
    filled.set(0)
    code.block = latch
    position = filled.get()
    buffers = {name: new_buffer(numbers.FLOAT, BATCH) for name in work.saved}
    for name, buffer in buffers.items():
        buffer.store(position, Number(name, numbers.FLOAT))
    count = numbers.add(position, 1)
    filled.set(count)
    with code.when(numbers.either(is_last, numbers.compare("eq", count, BATCH)).name):
        _add_up(work, buffers | _compute(work, buffers, count), count)
        filled.set(0)
        if polls:
            code.poll()


def replay(
    lines: list[Line], buffers: dict[str, Buffer], at: Number, names: dict[str, str]
) -> None:
    """Write the lines again. `names` gains the new name of each value that they make or load."""
    for line in lines:
        for name in line.operands:
            if name in buffers and name not in names:
                names[name] = buffers[name].load(at).name
        text = NAME.sub(lambda match: names.get(match[0], match[0]), line.text)
        if line.result:
            names[line.result] = now.code.emit(text.partition(" = ")[2])
        else:
            now.code.do(text)


def _compute(work: Deferred, saved: dict[str, Buffer], count: Number) -> dict[str, Buffer]:
    """Compute a batch of terms, and return where those that are added up have been put."""
    terms, checks, sums, _, _ = work
    added = {name for line in sums for name in line.operands}
    results = {t.result: new_buffer(numbers.FLOAT, BATCH) for t in terms if t.result in added}
    passed = numbers.Variable(numbers.BOOL)
    passed.set(True)
    with now.code.loop("0", count.name, ()) as counter:
        at, names = Number(counter, numbers.INT), dict[str, str]()
        replay(terms, saved, at, names)
        for name, buffer in results.items():
            buffer.store(at, Number(names[name], numbers.FLOAT))
        for check in checks:
            passed.set(numbers.both(passed.get(), Number(names[check.operands[0]], numbers.BOOL)))
    numbers.require(passed.get())
    return results


def _add_up(work: Deferred, buffers: dict[str, Buffer], count: Number) -> None:
    with now.code.loop("0", count.name, ()) as counter:
        names = {name: now.code.emit(f"load double, ptr {at}") for name, at in work.totals.items()}
        replay(work.sums, buffers, Number(counter, numbers.INT), names)
