"""Tables as people hold them give the clean result, or a message that names the cause."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import mhkernels as mh

from .test_models import peer_fit, simulated

pytestmark = pytest.mark.filterwarnings("error")
linear, logit, poisson = mh.models.linear, mh.models.logit, mh.models.poisson


@pytest.fixture
def table():
    table = simulated("logit", 80)
    return table.assign(k=(table["z"] // 20).astype(int), flag=1 * (table["x"] > 0.5))


def estimate(formula, data, model=logit, **options):
    return model(formula, data, **options).maximize().estimate


@pytest.mark.parametrize(
    ("column", "convert"),
    [
        ("k", "Int8"),
        ("k", "uint8"),
        ("k", "float32"),
        ("k", object),
        ("k", lambda values: values.map(Decimal)),
        ("x", "Float64"),
        ("flag", bool),
        ("flag", "boolean"),
        ("flag", lambda values: values.astype(bool).astype(object)),
        ("g", object),
        ("g", "string"),
        ("g", pd.CategoricalDtype(["unused", "a", "b", "c"])),
        ("y", bool),
        ("y", "Int64"),
        ("y", lambda values: values.map({0: "no", 1: "yes"})),
        ("y", lambda values: pd.Categorical.from_codes(values, ["lived", "died"])),
    ],
)
def test_dtypes(table, column, convert):
    formula = "y ~ x + I(300 * k) + flag + g"
    is_function = callable(convert) and not isinstance(convert, type)
    changed = convert(table[column]) if is_function else table[column].astype(convert)
    assert estimate(formula, table.assign(**{column: changed})).equals(estimate(formula, table))


def test_containers(table):
    expected = estimate("y ~ x + g", table)
    shuffled_labels = table.set_axis([7] * len(table))
    for data in (
        table.to_dict("list"),
        table.to_dict("records"),
        table.to_records(),
        shuffled_labels,
    ):
        assert estimate("y ~ x + g", data).equals(expected)


def test_missing_rows_are_dropped_and_counted(table):
    gappy = table.astype({"k": "Int64", "y": "Int64"})
    gappy.loc[[1, 2], "k"], gappy.loc[2, "g"], gappy.loc[9, "y"] = pd.NA, None, pd.NA
    gappy.loc[20, "z"] = np.nan
    with pytest.warns(mh.DataWarning, match="Dropped 3 of 80 rows .* 1 in y, 2 in k, 1 in g"):
        model = logit("y ~ C(k) + g + center(x)", gappy)
    peer = peer_fit("logit", "y ~ C(k) + g + center(x)", table.drop([1, 2, 9]))
    assert (model.nobs, model.dropped) == (77, 3)
    assert_allclose(model.maximize().estimate[peer.params.index], peer.params)
    assert list(np.flatnonzero(model.maximize().predict(gappy).isna())) == [1, 2]
    predicted = model.sample(seed=1).predict(gappy)
    assert list(np.flatnonzero(predicted.isna().any(axis=1))) == [1, 2]


def test_missing_rows_of_arrays(table):
    X, y = table[["x", "z"]].to_numpy(copy=True), table["y"].to_numpy()
    expected = estimate(y[1:], X[1:])
    masked = np.ma.masked_array(X, np.arange(160).reshape(80, 2) == 0, copy=True)
    X[0, 1] = np.nan
    for gappy in (X, X.tolist(), masked):
        with pytest.warns(mh.DataWarning, match="Dropped 1 of 80"):
            assert_allclose(estimate(y, gappy), expected)


def test_new_columns_are_matched_by_name(table):
    result = logit(table["y"], table[["x", "z"]]).maximize()
    assert_allclose(result.predict(table[["z", "g", "x"]]), result.predict())
    assert_allclose(result.predict(table.loc[3, ["x", "z"]].to_list()), result.predict()[3])
    assert_allclose(result.predict(table.loc[3, ["z", "x"]]), result.predict()[3])


@pytest.mark.parametrize(
    "name", ["Größe", "身長", "µ", "उम्र", "Infant.Mortality", "class", "np", "C"]
)
def test_unusual_bare_names(table, name):
    found = estimate(f"y ~ {name} + np.sqrt({name})", table.rename(columns={"z": name}))
    assert list(found.index) == ["Intercept", name, f"np.sqrt({name})"]
    assert_allclose(found, estimate("y ~ z + np.sqrt(z)", table))


@pytest.mark.parametrize("name", ["weight (kg)", "a+b", "it's", 'say "x"', "2020", "$x_1$", "{z}"])
def test_names_in_backticks_stay_text(table, name):
    renamed = table.rename(columns={"z": name})
    assert_allclose(estimate(f"y ~ log(`{name}`)", renamed), estimate("y ~ log(z)", table))
    assert list(estimate("y ~ .", renamed[["y", name]]).index) == ["Intercept", name]


def test_a_header_cannot_run_code(table, tmp_path):
    marker = tmp_path / "ran"
    touch = f"open({str(marker)!r}, 'w')"
    for name in (
        touch,
        f"np.save({str(marker)!r}, x)",
        f"x.to_csv({str(marker)!r})",
        f"x` + {touch} + `x",
    ):
        renamed = table[["y", "x", "z"]].rename(columns={"z": name})
        assert estimate("y ~ .", renamed).index[2] == name
        with pytest.raises(ValueError, match="formula"):
            logit("y ~ " + " + ".join(renamed.columns[1:]), renamed)
    assert not list(tmp_path.iterdir())


def test_functions_come_from_context(table):
    found = estimate("y ~ half(x)", table, context={"half": lambda x: x / 2})
    assert_allclose(found, estimate("y ~ x", table) * [1, 2])


def test_reference_level_and_intercept_alone(table):
    assert list(estimate("y ~ C(g, Treatment('b'))", table).index.str[-5:])[1:] == [
        "[T.a]",
        "[T.c]",
    ]
    assert_allclose(logit("y ~ 1", table).maximize().predict(table[:2]), table["y"].mean())


@pytest.mark.parametrize("model", [linear, logit, poisson])
def test_collinear_columns_are_named_and_left_out(table, model):
    table["sum"] = table["x"] + 0.1 * table["z"]
    with pytest.warns(mh.DataWarning, match="collinear .*: sum"):
        result = model("y ~ x + z + sum + k", table).maximize()
    smaller = model("y ~ x + z + k", table).maximize()
    assert result.summary().loc["sum"].isna().all()
    assert_allclose(result.summary().drop("sum"), smaller.summary())
    assert_allclose(result.predict(table), smaller.predict())
    assert result.aic == pytest.approx(smaller.aic)


def test_a_prior_tells_collinear_columns_apart(table):
    fit = linear("y ~ x + twin", table.assign(twin=table["x"]), sd=1).sample(ess=4000, seed=1)
    assert (fit["x"] - fit["twin"]).std() == pytest.approx(np.sqrt(2), rel=0.06)


@pytest.mark.parametrize("model", [logit, mh.models.probit, poisson])
def test_a_category_with_no_events(table, model):
    table.loc[table["g"] == "c", "y"] = 0
    with pytest.warns(mh.ConvergenceWarning, match=r"in g\[T.c\]: .* separation"):
        result = model("y ~ g + x", table).maximize()
    rest = model("y ~ g + x", table[table["g"] != "c"]).maximize()
    assert not result.converged
    assert np.isnan(result.stderr["g[T.c]"])
    assert_allclose(result.summary().drop("g[T.c]"), rest.summary(), rtol=1e-6)


def test_complete_separation_still_has_a_posterior(table):
    model = logit("flag ~ x", table)
    with pytest.warns(mh.ConvergenceWarning, match="separation"):
        assert model.maximize().interval().isna().all(axis=None)
    with pytest.warns(mh.ConvergenceWarning, match="separation"):
        low, high = model.maximize().interval(kind="profile", names="x").iloc[0]
    assert 0 < low < high == np.inf
    fit = model.sample(seed=1)
    assert fit.converged
    assert fit.interval().loc["x", "low"] > 0


@pytest.mark.parametrize("extreme", [1e3, 1e6, 1e8])
@pytest.mark.parametrize("model", [logit, mh.models.probit, poisson])
def test_an_extreme_row_is_not_separation(table, model, extreme):
    longer = pd.concat([table, pd.DataFrame({"x": [-extreme], "y": [0]})])
    with_row, without = (model("y ~ x", data).maximize() for data in (longer, table))
    assert_allclose(with_row.summary(), without.summary(), rtol=1e-5)


def test_separation_agrees_with_linear_programming():
    verdicts, truths = [], []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.ones(16), rng.normal(size=16), rng.permutation(16) < 4])
        y = rng.random(16) < special.expit(X @ rng.normal(size=3))
        signed = X * (2 * y - 1)[:, None]
        truths.append(
            optimize.linprog(-signed.sum(0), -signed, [0] * 16, bounds=(-1, 1)).fun > -1e-8
        )
        X[:, 1] += rng.choice([0, 1e3, 1e6])
        model = mh.models.probit if seed % 2 else logit
        with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
            verdicts.append(model(y, X * 10.0 ** rng.integers(-3, 4, 3)).maximize().converged)
    assert 100 < sum(truths) < 300
    assert verdicts == truths


def test_as_many_coefficients_as_rows(table):
    with pytest.warns(mh.ConvergenceWarning, match="exactly"):
        assert not linear("x ~ z + k", table[:3]).maximize().converged


def test_an_exact_fit(table):
    model = linear("I(2 * x + 1) ~ x", table)
    with pytest.warns(mh.ConvergenceWarning, match="exactly"):
        assert_allclose(model.maximize().estimate, [1, 2, 0])
    with pytest.raises(ValueError, match="proper prior"):
        model.sample()


@pytest.mark.parametrize(
    ("write", "shown"),
    [
        (lambda z: z.round().astype(str).mask(z.index == 4, "n/a"), "n/a"),
        (lambda z: (z > 0).astype(int).astype(str).mask(z.index == 4, "?"), r"\?"),
        (lambda z: z.round(2).astype(str).str.replace(".", ","), r"\d,\d"),
        (lambda z: z.abs().round(1).astype(str) + "%", r"\d%"),
        (lambda z: z.astype(str).mask(z.index < 20, "below limit"), "below limit"),
        (lambda z: z.astype(str), "is text"),
    ],
)
def test_numbers_held_as_text(table, write, shown):
    table["z"] = write(table["z"])
    with pytest.raises(ValueError, match=rf"z looks like numbers .*{shown}.*C\(z\)"):
        linear("x ~ z", table)
    with pytest.raises(TypeError, match="z must hold numbers"):
        linear("z ~ x", table)


@pytest.mark.parametrize(
    ("formula", "levels", "dtype"),
    [
        ("x ~ C(z)", [*map(str, range(11)), "n/a"], object),
        ("x ~ z", [*map(str, range(11)), "n/a"], "category"),
        ("x ~ z", ["1", "2", "3+"], object),
        ("x ~ z", ["2019", "2020", "2021"], object),
    ],
)
def test_numerals_that_are_meant_as_categories(table, formula, levels, dtype):
    table["z"] = pd.Series(np.resize(levels, len(table)), table.index, dtype)
    assert sum("z" in name for name in linear(formula, table).names) == len(levels) - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: logit("y ~ flg", t), "did you mean `flag`"),
        (lambda t: logit("x + z", t), "one response"),
        (lambda t: logit("y ~ (x", t), "cannot be read"),
        (lambda t: logit("k ~ x", t), "0 or 1.* holds 0, 1, 2"),
        (lambda t: logit("g ~ x", t), "two categories"),
        (lambda t: poisson("z ~ x", t), "counts"),
        (lambda t: poisson("y ~ x", t, exposure="k"), "exposure must be positive"),
        (lambda t: logit("y ~ np.log(k)", t), r"np.log\(k\) is -inf in row"),
        (lambda t: linear("np.log(k) ~ x", t), r"np.log\(k\) is -inf in row"),
        (lambda t: logit("y ~ x", t.assign(x=np.nan)), "every row has a missing value"),
        (lambda t: logit("y ~ x", t[:0]), "no rows"),
        (lambda t: logit("y ~ x", t.assign(x=pd.Timestamp("2020"))), "x holds .*dates"),
        (lambda t: logit("y ~ x", t.assign(x=[1, "a"] * 40)), "x holds int and str"),
        (lambda t: logit("y ~ x", t[["y", "x", "x"]]), "two columns named 'x'"),
        (lambda t: linear("y ~ sigma2", t.assign(sigma2=1)), "rename"),
        (lambda t: logit(t["y"], t[["x"]][::-1]), "different indexes"),
        (lambda t: logit(t["y"], t[["g"]]), "formula would encode"),
        (lambda t: logit("y ~ x", t, mean=1), "sd or var"),
        (lambda t: logit("y ~ g", t).maximize().predict({"g": "d"}), "g is 'd'"),
        (lambda t: logit("y ~ C(k)", t).maximize().predict({"k": 9}), "categor"),
        (lambda t: logit("y ~ g", t).maximize().predict({"x": 1}), "no column 'g'"),
    ],
)
def test_errors_name_the_cause(table, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(table)
