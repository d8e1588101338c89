"""The argument `covariates`: nuisance variables, checked and coded as the columns of a design matrix."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.npdv.inputs.duplicates import fingerprints
from pyro_models.npdv.inputs.side.categories import Categories, for_json, plain

Table = NDArray[np.float64]
MAX_COLUMNS = 512
"""Of the design matrix."""
MAX_CELLS = 2**29
ROWS_PER_CATEGORY = 10
"""Integers name categories, unless their distinct values have fewer rows than this on average."""
_REALS = ("floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Variable:
    """One covariate. It is categorical if it has `levels`, whose shares of the rows are then its `centre`."""

    name: Any
    levels: list[Any] | None
    centre: list[float]
    scale: float = 1.0

    @classmethod
    def of(cls, name: Any, column: pd.Series) -> "Variable":
        what, rows, kind = _called(name), len(column), infer_dtype(column)
        if kind.startswith(("date", "time", "period", "complex")):
            raise InputError(f"{what} has values of the kind {kind!r}; give numbers or names")
        if kind in _REALS or (kind == "integer" and column.nunique() > max(2, rows / ROWS_PER_CATEGORY)):
            values = _numbers(name, column)
            if not (values.max() > values.min() and np.isfinite(values.std())):
                raise InputError(f"{what} is constant, or too large to scale; leave it out")
            return cls(name, None, [float(values.mean())], float(values.std()))
        found = Categories.of(what, column, rows)
        _refuse_missing(name, found.codes < 0)
        if len(found.names) == 1:
            raise InputError(f"{what} is {found.names[0]!r} in every row; leave it out")
        if len(found.names) > max(2, rows / 2):
            raise InputError(
                f"{what} has {len(found.names):,} categories for {rows:,} rows; is it an identifier?"
            )
        return cls(name, list(map(for_json, found.names)), (np.bincount(found.codes) / rows).tolist())

    def read(self, column: pd.Series) -> Table:
        """(N,): the values, or the numbers of their categories."""
        if self.levels is None:
            return _numbers(self.name, column)
        found = Categories.of(_called(self.name), column, len(column))
        _refuse_missing(self.name, found.codes < 0)
        # A file's cells may be text where the fit's were numbers, and the reverse.
        numbers = {str(level): number for number, level in enumerate(self.levels)}
        numbers |= {json.dumps([level]): number for number, level in enumerate(self.levels)}
        codes = [numbers.get(json.dumps([n]), numbers.get(str(n), -1)) for n in map(for_json, found.names)]
        if -1 in codes:
            known = ", ".join(map(repr, self.levels[:8])) + ", ..." * (len(self.levels) > 8)
            raise InputError(
                f"{_called(self.name)} has the category {found.names[codes.index(-1)]!r}, whose effect is "
                f"unknown: the fit saw {known}. Fit again with these rows, or as floats if it is a quantity"
            )
        return np.array(codes, np.float64)[found.codes]

    def design(self, values: Table) -> Table:
        columns = values[:, None] if self.levels is None else values[:, None] == np.arange(len(self.levels))
        return np.asarray((columns - np.array(self.centre)) / self.scale)


@dataclass(frozen=True, eq=False)
class Covariates:
    """The variables, as a fit coded them, and what `Variable.read` gives for some rows, (N, variables)."""

    variables: list[Variable]
    table: Table

    @classmethod
    def of(cls, given: Any, rows: int) -> "Covariates":
        frame = _frame(given, rows)
        variables = [Variable.of(name, column) for name, column in frame.items()]
        width, most = sum(len(variable.centre) for variable in variables), min(MAX_COLUMNS, MAX_CELLS // rows)
        if width > most:
            raise InputError(f"covariates has {width:,} categories and quantities; the limit is {most}")
        return cls(variables, np.empty(0)).like(frame, rows)

    def like(self, given: Any, rows: int) -> "Covariates":
        """Other rows' covariates, in the same coding. Columns go by name if both sides have names."""
        frame, names = _frame(given, rows), [variable.name for variable in self.variables]
        if all(isinstance(name, str) for name in (*names, *frame.columns)):
            if absent := [name for name in names if name not in frame]:
                raise InputError(f"covariates lacks the column {absent[0]!r}, which the fit had")
            frame = frame[names]
        if frame.shape[1] != len(names):
            raise InputError(f"covariates has {frame.shape[1]} columns, and the fit had {len(names)}")
        columns = [variable.read(frame.iloc[:, j]) for j, variable in enumerate(self.variables)]
        return replace(self, table=np.column_stack(columns))

    def take(self, rows: Any) -> "Covariates":
        return replace(self, table=self.table[rows])

    def design(self) -> Table:
        """(N, C): a column for each category, and one of variance 1 for each quantity, centred as fitted."""
        return np.hstack([v.design(values) for v, values in zip(self.variables, self.table.T, strict=True)])

    def mixed_into(self, hashes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Fingerprints of the rows with their covariates: equal cells in two batches are two points."""
        return hashes + 3 * fingerprints(self.table)

    def checksum(self) -> str:
        return hashlib.sha256(self.table.tobytes() + self._written()).hexdigest()[:16]

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"table": self.table, "variables": np.frombuffer(bytearray(self._written()), np.uint8)}

    @classmethod
    def restored(cls, table: Table, variables: NDArray[np.uint8]) -> "Covariates":
        return cls([Variable(**fields) for fields in json.loads(variables.tobytes())], table)

    def _written(self) -> bytes:
        return json.dumps(list(map(vars, self.variables))).encode()


def for_new_rows(fitted: Covariates | None, given: Any, rows: int) -> Covariates | None:
    """New rows have covariates if and only if the fit had."""
    if fitted is None and given is not None:
        raise InputError("the model was fitted without covariates, so it cannot use these")
    if fitted is not None and given is None:
        names = ", ".join(repr(v.name) for v in fitted.variables if isinstance(v.name, str))
        raise InputError(
            f"the model was fitted with covariates{f' ({names})' * bool(names)}; "
            "give those of these rows too, as covariates=..."
        )
    return fitted and fitted.like(given, rows)


def _frame(given: Any, rows: int) -> pd.DataFrame:
    """Columns with no names are numbered from 0."""
    if isinstance(given, str | bytes | set | frozenset) or sparse.issparse(given) or not np.iterable(given):
        raise InputError(f"covariates must be a DataFrame or a dense array, not a {type(given).__name__}")
    if isinstance(given, Tensor):
        given = given.detach().cpu().tolist()
    try:
        frame = pd.DataFrame(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariates must be a column or a table: {error}") from None
    if len(frame) != rows or not frame.shape[1]:
        raise InputError(f"covariates has the shape {frame.shape}, for {rows:,} rows")
    if frame.columns.has_duplicates:
        raise InputError(f"covariates has the column {frame.columns[frame.columns.duplicated()][0]!r} twice")
    return frame.set_axis([for_json(plain(name)) for name in frame.columns], axis=1)


def _numbers(name: Any, column: pd.Series) -> Table:
    try:
        values = pd.to_numeric(column.astype(object)).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_called(name)} must hold numbers, as in the fit: {error}") from None
    _refuse_missing(name, ~np.isfinite(values))
    return np.asarray(values)


def _refuse_missing(name: Any, missing: NDArray[np.bool_]) -> None:
    if missing.any():
        raise InputError(
            f"{_called(name)} has no usable value in {missing.sum():,} rows, first in row {missing.argmax()} "
            "(counted from 0); fill them in, or make them a category of their own"
        )


def _called(name: Any) -> str:
    return f"the covariate {name!r}" if isinstance(name, str) else f"column {name} of covariates"
