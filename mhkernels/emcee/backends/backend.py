"""The chain in memory, and the reading that all backends share."""

from typing import Any

import numpy as np

from mhkernels.emcee.autocorr import integrated_time
from mhkernels.emcee.blobs import widened
from mhkernels.emcee.state import State, Steps
from mhkernels.emcee.subclasses import overrides
from mhkernels.support import checks
from mhkernels.support.arrays import Floats

NOTHING_STORED = "no steps are stored: run the sampler first, with store=True"


class Backend:
    """Keeps `chain`, `log_prob` and `blobs` as arrays with the steps first."""

    def __init__(self, dtype: Any = None) -> None:
        self.initialized, self.dtype = False, np.float64 if dtype is None else dtype

    def reset(self, nwalkers: int, ndim: int) -> None:
        """Forget every step."""
        self.nwalkers, self.ndim, self.iteration = int(nwalkers), int(ndim), 0
        self.accepted = np.zeros(self.nwalkers, self.dtype)
        self.chain = np.empty((0, *self.shape), self.dtype)
        self.log_prob = np.empty((0, self.nwalkers), self.dtype)
        self.blobs: Any = None
        self.random_state: Any = None
        self._room: dict[str, Any] = {}  # each array, and the longer one that it is a view of
        self.initialized = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.nwalkers, self.ndim

    def has_blobs(self) -> bool:
        return self.blobs is not None

    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        """The last of every `thin` steps after the first `discard`; `flat` merges the walkers."""
        stored = self.iteration if self.initialized else 0
        if not stored:
            raise AttributeError(NOTHING_STORED)
        if name == "blobs" and not self.has_blobs():
            return None
        thin = checks.count("thin", thin)
        values = self._read(name, slice(discard + thin - 1, stored, thin))
        return values.reshape(len(values) * values.shape[1], *values.shape[2:]) if flat else values

    def get_chain(self, **options: Any) -> Any:
        """The chain, (steps, walkers, ndim). The options are `flat`, `thin` and `discard`."""
        return self.get_value("chain", **options)

    def get_log_prob(self, **options: Any) -> Any:
        """The log probabilities, (steps, walkers)."""
        return self.get_value("log_prob", **options)

    def get_blobs(self, **options: Any) -> Any:
        """The blobs, (steps, walkers, ...), or None if the function returns none."""
        return self.get_value("blobs", **options)

    def get_last_sample(self) -> State:
        last = self.iteration - 1 if self.initialized else 0
        parts = [self.get_value(name, discard=last) for name in ("chain", "log_prob", "blobs")]
        coords, log_prob, blobs = (None if part is None else part[0].copy() for part in parts)
        return State(coords, log_prob, blobs, self.random_state)

    def get_autocorr_time(self, discard: int = 0, thin: int = 1, **options: Any) -> Floats:
        """The autocorrelation time in stored steps. Other options go to `integrated_time`."""
        return thin * integrated_time(self.get_chain(discard=discard, thin=thin), **options)

    def grow(self, ngrow: int, blobs: Any) -> None:
        """Make room for `ngrow` more steps, with blobs like these."""
        self._check_blobs(blobs)
        if blobs is not None and self.blobs is None:
            self.blobs = np.empty((0, *blobs.shape), blobs.dtype)
        elif blobs is not None and (shape := self.blobs.shape[2:]) != blobs.shape[1:]:
            raise ValueError(f"the backend has blobs of shape {shape}, not {blobs.shape[1:]}")
        length = self.iteration + ngrow
        for name in ("chain", "log_prob", "blobs"):
            old = getattr(self, name)
            if old is None or len(old) >= length:
                continue
            view, room = self._room.get(name, (None, old))
            if view is not old or len(room) < length:
                # A quarter more than before, or many short runs would take quadratic time.
                room = np.empty((max(length, len(old) * 5 // 4), *old.shape[1:]), old.dtype)
                room[: self.iteration] = old[: self.iteration]
            self._room[name] = room[:length], room
            setattr(self, name, self._room[name][0])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_room": {}}

    def save_step(self, state: State, accepted: Any) -> None:
        """Append one step."""
        shape = self.shape
        lengths = {np.shape(state.log_prob), np.shape(accepted)}
        if state.blobs is not None:
            lengths.add(np.shape(state.blobs)[:1])
        if np.shape(state.coords) != shape or lengths != {shape[:1]}:
            raise ValueError(f"the step does not fit a backend of shape {shape}")
        self._check_blobs(state.blobs)
        parts = {"chain": state.coords, "log_prob": state.log_prob, "blobs": state.blobs}
        arrays = {name: np.asarray(one)[None] for name, one in parts.items() if one is not None}
        self._append(arrays, accepted, state.random_state)

    def _read(self, name: str, rows: slice) -> Any:
        return getattr(self, name)[rows]

    def _append(self, arrays: dict[str, Any], accepted: Any, random_state: Any) -> None:
        stop = self.iteration + len(arrays["chain"])
        blobs, room = arrays.get("blobs"), len(self.chain)
        if blobs is not None and self.blobs is not None and blobs.dtype != self.blobs.dtype:
            stored = widened(self.blobs[: self.iteration], blobs)
            if stored.dtype != self.blobs.dtype:
                self.blobs, room = stored, 0
        if stop > room:
            ngrow = max(stop, len(self.chain)) - self.iteration
            self.grow(ngrow, None if blobs is None else blobs[0])
        for name, array in arrays.items():
            getattr(self, name)[self.iteration : stop] = array
        self.accepted += accepted
        self.iteration, self.random_state = stop, random_state

    def _check_blobs(self, blobs: Any) -> None:
        if self.has_blobs() != (blobs is not None) and (blobs is None or self.iteration):
            raise ValueError("blobs must be present at every stored step, or at none: call reset()")

    def __enter__(self) -> "Backend":
        return self

    def __exit__(self, *_error: object) -> None:
        return None


def save(backend: Any, steps: Steps) -> None:
    """Append steps: all at once, or one by one if a subclass has its own `save_step`."""
    if overrides(backend, Backend, "save_step"):
        for row, accepted in enumerate(steps.accepted):
            backend.save_step(steps.state(row), accepted)
    elif len(steps):
        arrays = {"chain": steps.coords, "log_prob": steps.log_prob}
        if steps.blobs is not None:
            arrays["blobs"] = steps.blobs
        backend._append(arrays, steps.accepted.sum(axis=0), steps.random_state(-1))
