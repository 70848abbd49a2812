"""Parses and evaluates a formula with formulaic, without letting it run arbitrary code.

Formulaic hands expressions to `eval`, and a formula may be built from the header of a stranger's
file. So odd column names get harmless aliases, and each expression is checked before it runs.
"""

import ast
import difflib
import keyword
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import DefaultFormulaParser

from mhkernels.models.columns import Column, read_column
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.layout import listing

TRANSFORMS = frozenset([
    "C", "I", "abs", "log", "log2", "log10", "exp", "exp2", "center", "scale", "standardize",
    "poly", "bs", "cr", "cs", "cc", "Treatment", "Poly", "Sum", "Helmert", "Diff",
])  # fmt: skip
CONTRASTS = frozenset(["treatment", "sum", "helmert", "diff", "poly", "SAS"])
NUMPY = frozenset(
    ["pi", "e", "where", "clip", "round"]
    + [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
)
SYNTAX = (
    ast.Expression | ast.Call | ast.keyword | ast.Constant | ast.List | ast.Tuple | ast.Load
    | ast.BinOp | ast.UnaryOp | ast.Compare | ast.operator | ast.unaryop | ast.cmpop
)  # fmt: skip
STRING = r"""'[^']*'|"[^"]*\""""
TOKEN = re.compile(rf"`([^`]*)`|\bQ\(\s*({STRING})\s*\)|{STRING}|((?:[\w.]|[^\x00-\x7f\s])+)")
ALIAS = re.compile(r"column__(\d+)__")


class Terms:
    """A parsed formula. Its first `encode` fixes the categories, centres and knots."""

    def __init__(
        self, formula: str, header: list[Any], context: Mapping[str, Any], excluded: str | None
    ) -> None:
        """A dot in the formula stands for every column but the response and `excluded`."""
        self.formula, self.context = formula, {"abs": np.abs, **context}
        self._names = [str(name) for name in header]
        aliases = tuple(
            name if _is_plain(name) else f"column__{i}__" for i, name in enumerate(self._names)
        )
        self._alias = dict(zip(self._names, aliases, strict=True))
        self._source = dict(zip(aliases, header, strict=True))
        others = tuple(alias for alias in aliases if alias != self._alias.get(str(excluded)))
        try:
            left, right = _parse(TOKEN.sub(self._harmless, formula), others)
        except (FormulaicError, SyntaxError) as error:
            reason = self._unalias(str(error).splitlines()[0])
            raise ValueError(
                f"the formula {formula!r} cannot be read: {reason} Put odd names in backticks"
            ) from None
        if len(left) != 1 or len(left[0].factors) != 1:
            raise ValueError(f"the formula needs one response, as in 'y ~ x', not {formula!r}")
        self._left, self._right = left, right
        self._levelled = set(re.findall(r"\bC\((\w+)[,)]", str(right)))
        self.response = self._unalias(str(left[0].factors[0].expr))
        self.response_columns, self.predictor_columns = map(self._columns_in, (left, right))

    def is_declared_categorical(self, alias: str) -> bool:
        """Whether the formula wraps this column in C()."""
        return alias in self._levelled

    def _harmless(self, match: re.Match[str]) -> str:
        ticked, quoted, bare = match.groups()
        if bare is not None:
            is_syntax = re.fullmatch(r"[\d.]+", bare)
            return bare if is_syntax else self._alias.get(bare, bare)
        if ticked is None and quoted is None:
            return match.group()
        name = quoted[1:-1] if ticked is None else ticked
        if name not in self._alias:
            raise self._unknown(name)
        return self._alias[name]

    def _unalias(self, text: str) -> str:
        return ALIAS.sub(lambda match: self._names[int(match.group(1))], text)

    def _unknown(self, name: str) -> ValueError:
        close = difflib.get_close_matches(name, self._names, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"there are {listing(self._names)}"
        return ValueError(f"formula: the data have no column {name!r}; {hint}")

    def _columns_in(self, side: Any) -> dict[str, Any]:
        """The columns that one side uses, as the table's own names by their aliases."""
        used: list[str] = []
        for factor in (factor for term in side for factor in term.factors):
            if factor.eval_method.value == "lookup":
                used.append(factor.expr)
            elif factor.eval_method.value == "python":
                used += self._checked(ast.parse(factor.expr, mode="eval"), factor.expr)
        for name in used:
            if name not in self._source:
                raise self._unknown(name)
            if self._names.count(str(self._source[name])) > 1:
                raise ValueError(f"the data have two columns named {self._source[name]!r}")
        return {name: self._source[name] for name in used}

    def _checked(self, node: ast.AST, text: str, called: bool = False) -> list[str]:
        """The columns that an expression uses. It raises on any syntax that could do harm."""
        if isinstance(node, ast.Name):
            known = node.id in TRANSFORMS or node.id in self.context
            if known and (called or node.id not in self._source):
                return []
            if not called:
                return [node.id]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            if node.attr in {"np": NUMPY, "contr": CONTRASTS}.get(node.value.id, ()):
                return []
        elif isinstance(node, SYNTAX):
            function = node.func if isinstance(node, ast.Call) else None
            parts = ast.iter_child_nodes(node)
            return [name for part in parts for name in self._checked(part, text, part is function)]
        raise ValueError(
            f"formula: {self._unalias(text)!r} is not allowed. Terms may use columns, arithmetic, "
            "comparisons, NumPy's elementwise functions and the transforms C, I, center, scale, "
            "poly and bs. Pass other functions in context=, and put odd names in backticks"
        )

    def evaluate_response(self, columns: Mapping[str, Column]) -> Column:
        factor = self._left[0].factors[0]
        if factor.expr in columns:
            return columns[factor.expr]
        values, _ = self._materialize(self._left, columns)
        if values.shape[1] != 1:
            raise ValueError(f"the response {self.response} must be one column of numbers")
        return read_column(values, self.response)

    def encode(self, columns: Mapping[str, Column], rows: int) -> tuple[Floats, list[str]]:
        """The design matrix and its labels."""
        columns = {
            alias: self._as_levels(alias, columns[alias]) for alias in self.predictor_columns
        }
        values, self._right = self._materialize(self._right, columns, rows)
        return values, [self._unalias(label) for label in self._right.column_names]

    def _as_levels(self, alias: str, column: Column) -> Any:
        """The column, as integers if it is whole and inside C(), so that labels say 2, not 2.0."""
        if alias in self._levelled and isinstance(column, np.ndarray) and not (column % 1).any():
            return pd.Series(list(map(int, column)))
        return column

    def _materialize(
        self, side: Any, columns: Mapping[str, Column], rows: int | None = None
    ) -> tuple[Floats, Any]:
        table = pd.DataFrame(columns, index=None if rows is None else range(rows), copy=False)
        spec = side if isinstance(side, ModelSpec) else ModelSpec(side, na_action="ignore")
        try:
            # Formulaic only warns of an unknown level, and then treats it as the reference.
            strict = warnings.catch_warnings(action="error", category=DataMismatchWarning)
            with np.errstate(all="ignore"), strict:
                matrix = PandasMaterializer(table, self.context).get_model_matrix(
                    spec, output="numpy"
                )
        except (FormulaicError, DataMismatchWarning) as error:
            reason = self._unalias(str(error)).split(". They are being")[0]
            raise ValueError(f"formula {self.formula!r}: {reason}") from error
        return np.asarray(matrix, dtype=np.float64), matrix.model_spec


def _is_plain(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name in ("np", "contr", "Intercept") or "__" in name
    return name.isascii() and name.isidentifier() and not reserved


@lru_cache(maxsize=64)
def _parse(formula: str, columns: tuple[str, ...]) -> tuple[Any, Any]:
    context = {"__formulaic_variables_available__": list(columns)}
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    parsed = Formula(formula, _parser=parser, _context=context)
    return (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else ([], parsed)
