"""Simulated models with hundreds of parameters, written once for NumPy, JAX and PyTensor.

Each takes the array library as `xp`, and gives the number of parameters and their log density.
Scales enter by their logs, so that every sampler sees the same function of one flat vector.
"""

import numpy as np


def _normal(xp, x, log_sd=0.0, mean=0.0):
    return xp.sum(-0.5 * ((x - mean) * xp.exp(-log_sd)) ** 2 - log_sd)


def _half_normal(xp, log_sd, scale=1.0):
    return xp.sum(log_sd - 0.5 * (xp.exp(log_sd) / scale) ** 2)


def disease_map(xp, side=20):
    """Poisson counts on a grid of districts, whose log risks are tied to their neighbours'."""
    rng, cells = np.random.default_rng(1), np.arange(side * side).reshape(side, side)
    one = np.append(cells[:-1], cells[:, :-1])
    other = np.append(cells[1:], cells[:, 1:])
    expected = rng.gamma(4, 3, cells.size)
    waves = 0.4 * np.sin(np.arange(side) / 3)
    counts = rng.poisson(expected * np.exp(np.add.outer(waves, waves).ravel())) * 1.0

    def log_density(u):
        log_sd, risk = u[0], u[1:]
        steps = xp.sum((risk[one] - risk[other]) ** 2) * xp.exp(-2 * log_sd)
        prior = _half_normal(xp, log_sd) - 0.5 * steps - (cells.size - 1) * log_sd
        return prior + xp.sum(counts * risk - expected * xp.exp(risk))

    return 1 + cells.size, log_density


def football(xp, teams=200, games=3000):
    """Goals from each team's attack and defence, with a home advantage."""
    rng = np.random.default_rng(2)
    home, away = rng.integers(teams, size=(2, games))
    attack, defence = rng.normal(0, 0.3, (2, teams))
    scored = rng.poisson(np.exp(0.4 + attack[home] - defence[away])) * 1.0
    conceded = rng.poisson(np.exp(0.1 + attack[away] - defence[home])) * 1.0

    def log_density(u):
        attack, defence = u[4 : 4 + teams], u[4 + teams :]
        ours, theirs = u[0] + attack[home] - defence[away], u[1] + attack[away] - defence[home]
        prior = _normal(xp, attack, u[2]) + _normal(xp, defence, u[3]) + _half_normal(xp, u[2:4])
        return prior + xp.sum(scored * ours - xp.exp(ours) + conceded * theirs - xp.exp(theirs))

    return 4 + 2 * teams, log_density


def plant_growth(xp, plants=60, days=12):
    """A logistic curve for each plant, with its own height, rate and midpoint."""
    rng = np.random.default_rng(3)
    plant, day = np.repeat(np.arange(plants), days), np.tile(np.linspace(-3, 3, days), plants)
    top, rate, middle = rng.normal([[2], [0.3], [0]], [[0.2], [0.2], [0.5]], (3, plants))[:, plant]
    height = rng.normal(np.exp(top) / (1 + np.exp(-np.exp(rate) * (day - middle))), 0.4)

    def log_density(u):
        own = [u[7 + k * plants : 7 + (k + 1) * plants] for k in range(3)]
        top, rate, middle = [(u[k] + xp.exp(u[3 + k]) * own[k])[plant] for k in range(3)]
        curve = xp.exp(top) / (1 + xp.exp(-xp.exp(rate) * (day - middle)))
        prior = _normal(xp, u[:3], 1.0) + _half_normal(xp, u[3:7]) + _normal(xp, u[7:])
        return prior + _normal(xp, curve, u[6], height)

    return 7 + 3 * plants, log_density


def galaxy_scaling(xp, galaxies=500):
    """A line with heavy-tailed scatter, through points whose true abscissas are unknown."""
    rng = np.random.default_rng(4)
    true, error = rng.normal(0, 1, galaxies), rng.uniform(0.1, 0.5, galaxies)
    x, y = rng.normal(true, error), 1 + 1.6 * true + 0.4 * rng.standard_t(4, galaxies)

    def log_density(u):
        true = u[5:]
        misfit = ((y - u[0] - u[1] * true) * xp.exp(-u[2])) ** 2
        prior = _normal(xp, true, u[4], u[3]) + _normal(xp, u[:5], 1.0)
        measured = _normal(xp, (true - x) / error)
        return prior + measured - xp.sum(2.5 * xp.log1p(misfit / 4) + u[2])

    return 5 + galaxies, log_density


def hierarchy(xp, groups):
    """Five normal observations in each group, with the groups' means about a common one."""
    rng = np.random.default_rng(5)
    group = np.repeat(np.arange(groups), 5)
    y = rng.normal(rng.normal(1, 1, groups)[group], 1)

    def log_density(u):
        prior = _normal(xp, u[3:], u[1], u[0]) + _normal(xp, u[:3], 1.0)
        return prior + _normal(xp, u[3:][group], u[2], y)

    return 3 + groups, log_density


MODELS = {model.__name__: model for model in (disease_map, football, plant_growth, galaxy_scaling)}
