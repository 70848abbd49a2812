"""Builds the reference twin of the engine's chains, on copies of their random streams."""

from dataclasses import fields

import numpy as np

import mhkernels as mh
from mhkernels.kernels import state
from reference import colours, hamiltonian, mixture, moves, sampler, transforms
from reference.walker import Walker


def generator(words):
    bits = np.random.SFC64()
    has_spare, spare = divmod(int(words[4]), 2**32)
    bits.state = bits.state | {
        "state": {"state": words[:4].copy()},
        "has_uint32": has_spare,
        "uinteger": spare,
    }
    return np.random.Generator(bits)


def bounds_of(blocks):
    """The blocks as `mh.sample` takes them for a flat vector."""
    bounds = {}
    for block, span in transforms.Space(blocks).parts:
        columns = tuple(range(span.start, span.stop))
        if isinstance(block, transforms.Simplex):
            bounds[columns] = mh.Simplex()
        elif isinstance(block, transforms.Interval):
            bounds[columns] = (block.low, block.high)
        else:
            bounds[columns] = getattr(mh, type(block).__name__)(block.low, block.high)
    return bounds


def _fitted(fitted):
    ours, warp = fitted.mixture, fitted.warp
    parts = zip(ours.mean, ours.factor, ours.dof, strict=True)
    components = [mixture.Student(*part, ours.period) for part in parts]
    return {
        "mixture": mixture.Mixture(ours.weight, components),
        "warp": mixture.Warp(*(getattr(warp, field.name) for field in fields(mixture.Warp)))
        if warp.drivers
        else mixture.Warp.identity(len(fitted.on)),
    }


def _coloured(step, terms, common):
    table = step.conditionals
    common |= {"terms": terms, "colours": []}
    for sites, counts, columns in step.colours:
        own = np.split(columns - 1, np.cumsum(counts)[:-1])
        common["colours"].append(dict(zip(sites.tolist(), own, strict=True)))
    if step.kind == state.FITTED_SWEEP:
        fit = moves.Conditionals(table[0], table[1:-1:2], table[2:-1:2], False)
        return colours.FittedSweep(globals=step.globals, fit=fit, log_widths=table[-1], **common)
    gaussian = step.kind == state.GAUSSIAN_SWEEP
    return (colours.ColouredSweep if gaussian else colours.ColouredBactrianSweep)(**common)


def _metric_matrix(step):
    scales = step.metric[0, step.on]
    return hamiltonian.metric_matrix(scales, step.metric[1:, step.on] / scales, step.metric[1:, -1])


def twin_of(step, gain=0.0, proposals=(), terms=None):
    common = {name: getattr(step, name) for name in ("on", "scale", "acceptance", "limit")}
    common["gain"] = gain
    if step.colours:
        return _coloured(step, terms, common)
    if (table := step.conditionals) is not None:
        common["conditionals"] = moves.Conditionals(table[0], table[1::2], table[2::2], step.pooled)
    match step.kind:
        case state.WALK:
            spreads = [spread for spread in (step.factor, step.steps, 1.0) if spread is not None]
            return moves.Walk(spread=spreads[0], **common)
        case state.USER:
            return moves.Proposal(function=proposals[int(step.setting)], **common)
        case state.INDEPENDENT:
            return moves.Independence(**_fitted(step.fitted), **common)
        case state.CRANK_NICOLSON:
            return moves.CrankNicolson(**_fitted(step.fitted), **common)
        case state.ARCHIVE:
            own = {"archive": step.archive, "jitter": step.setting, "sd": step.steps}
            return moves.ArchiveDifference(**own, **common)
        case state.DIFFERENCE:
            return moves.Difference(jitter=step.setting, **common)
        case state.STRETCH:
            return moves.Stretch(a=step.setting, **common)
        case state.SNOOKER:
            return moves.Snooker(**common)
        case state.GAUSSIAN_SWEEP:
            return moves.GaussianSweep(**common)
        case state.BACTRIAN_SWEEP:
            return moves.BactrianSweep(**common)
        case state.HAMILTONIAN:
            own = {"steps": step.setting, "matrix": _metric_matrix(step), "retries": step.retries}
            return hamiltonian.Hamiltonian(**own, **common)
        case state.SWAP:
            return moves.Swap(ladder=step.ladder, **common)
    raise NotImplementedError(f"the kernel of kind {step.kind} has no twin")


class Twin:
    """It takes points, scales and streams from `chains`, and computes all else for itself."""

    def __init__(self, target, turns, chains, gain=0.0, proposals=(), walker=Walker, terms=None):
        twins = {step: twin_of(step, gain, proposals, terms) for turn in turns for step, _ in turn}
        self.target, self.moves = target, list(twins.values())
        self.turns = [[(twins[step], weight) for step, weight in turn] for turn in turns]
        self.schedule = np.random.Generator(np.random.PCG64(chains.seed))
        self.schedule.random((chains.iteration, len(turns)))
        self.rungs = chains.program.rungs
        ours, firsts = chains.walkers, chains.program.plan.moves["row"]
        self.walkers = [
            walker(
                target.at_position(position.copy()),
                generator(streams[0]),
                dict(zip(self.moves, map(generator, streams[1:]), strict=True)),
                dict(zip(self.moves, np.split(scales.copy(), firsts[1:]), strict=True)),
                chains.program.ladder[w % self.rungs],
            )
            for w, (position, streams, scales) in enumerate(
                zip(ours.points.position, ours.streams, ours.scale, strict=True)
            )
        ]
        target.evaluations = 0

    def _flags(self, walker):
        codes = {None: state.UNTRIED, False: state.REJECTED, True: state.ACCEPTED}
        codes[hamiltonian.DIVERGED] = state.DIVERGED
        rows = [(move, k) for move in self.moves for k in range(len(walker.scales[move]))]
        return [codes[walker.outcomes.pop(row, None)] for row in rows]

    def check_trace(self, trace, thin=1):
        """Take the same steps, and compare each verdict, draw and log density."""
        cold = self.walkers[:: self.rungs]
        flags = np.where(trace.flags == state.FAILED, state.REJECTED, trace.flags)
        for t in range(trace.draws.shape[1]):
            for _ in range(thin):
                sampler.iterate(self.target, self.walkers, self.turns, self.schedule)
            assert flags[:, t].tolist() == list(map(self._flags, cold)), f"verdicts at draw {t}"
            assert_close(trace.draws[:, t], [walker.point.natural for walker in cold])
            assert_close(trace.values[:, t, 0], [walker.point.log_density for walker in cold])

    def check_state(self, ours):
        """Every rung's point and scales agree, and every stream has given as many numbers."""
        for w, walker in enumerate(self.walkers):
            assert_close(ours.points.position[w], walker.point.position)
            assert_close(ours.points.log_jacobian[w], walker.point.log_jacobian)
            assert_close(ours.scale[w], np.concatenate(list(walker.scales.values())))
            generators = [walker.judge, *walker.streams.values()]
            words = [rng.bit_generator.state["state"]["state"].tolist() for rng in generators]
            assert ours.streams[w, :, :4].tolist() == words


def assert_close(found, expected):
    assert np.allclose(found, expected, rtol=1e-6, atol=1e-7), f"{found} is not {expected}"
