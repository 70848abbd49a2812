"""The classic slips, built into the twin to show that the checks catch them."""

from reference.hamiltonian import Hamiltonian
from reference.transforms import Space
from reference.walker import Walker


class NoHastings(Walker):
    def consider(self, candidate, log_correction=0.0):
        return super().consider(candidate)


class NoJacobian(Space):
    def log_jacobian(self, u):
        return 0.0


class StaleDensity(Walker):
    """It moves, but keeps the log density of its first point."""

    def consider(self, candidate, log_correction=0.0):
        cached = self.point.log_density
        accepted = super().consider(candidate, log_correction)
        self.point = self.point._replace(log_density=cached)
        return accepted


FAULTS = {
    "dropped Hastings term": (Space, NoHastings),
    "dropped Jacobian": (NoJacobian, Walker),
    "stale cached density": (Space, StaleDensity),
}


class NoHeat(Hamiltonian):
    def fly(self, *args):
        return super().fly(*args)._replace(heat=0.0)


class NoWayBack(Hamiltonian):
    def would_return(self, attempt, end, level):
        return True


TRAJECTORY_FAULTS = {
    "dropped heat": (Space, NoHeat),
    "way back not checked": (Space, NoWayBack),
    "dropped Jacobian": (NoJacobian, Hamiltonian),
}
