"""Raw user and item ids, and their positions in a matrix.

Ids are held in a plain form that does not depend on the table they came in: an int64 array where
all are whole numbers that fit, and otherwise an array of Python strings or numbers. A
UUID is held as its text, and a whole decimal as an integer.
"""

from decimal import Decimal
from functools import cache
from itertools import repeat
from numbers import Integral, Real
from typing import Any, NamedTuple
from unicodedata import normalize
from uuid import UUID

import narwhals as nw
import numpy as np

from alsrec._data.factorize import factorize
from alsrec._data.tables import Column, Table, as_column, is_missing, refuse_missing
from alsrec._kernels.growing import resized


class IdType(NamedTuple):
    """The type in which ids came, so that they can go back in it."""

    dtype: str = "object"
    categorical: bool = False

    def restore(self, ids: np.ndarray) -> np.ndarray:
        """Plain ids in this dtype, unless that would change one of them."""
        if self.dtype == "object" or ids.dtype == self.dtype:
            return ids
        try:
            with np.errstate(all="ignore"):
                restored = ids.astype(self.dtype)
                unchanged = (restored == ids) & (restored.astype(ids.dtype) == ids)
        except OverflowError:
            return ids
        return restored if unchanged.all() else ids


class Ids(NamedTuple):
    """A column of ids: row i holds ``distinct[codes[i]]``, and `distinct` is plain and sorted."""

    codes: np.ndarray
    distinct: np.ndarray
    type: IdType
    name: str
    #: Where each row was in the user's table, if some have been dropped.
    rows: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Ids":
        """Those rows alone, without the ids that only other rows hold."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.distinct)) > 0
        rows = (
            rows.astype(np.min_scalar_type(len(self.codes)))
            if self.rows is None
            else self.rows[rows]
        )
        codes = (used.cumsum() - 1)[codes]
        return self._replace(codes=codes, distinct=self.distinct[used], rows=rows)

    def refuse_repeats(self) -> None:
        if len(self.distinct) < len(self.codes):
            repeated = self.distinct.item(np.bincount(self.codes).argmax())
            raise ValueError(f"{self.name} repeats the id {repeated!r}. Give each id one row.")

    def refuse_lookalikes(self) -> None:
        """Raise if two ids differ only by surrounding spaces or Unicode form."""
        if holds_text(self.distinct) and (pair := _lookalikes(self.distinct.tolist())):
            raise self.ambiguous(*pair)

    def ambiguous(self, text: str, other: str, other_is: str = "its id") -> ValueError:
        rows = np.flatnonzero((self.distinct == text)[self.codes])
        rows = rows if self.rows is None else self.rows[rows]
        place = f" (first at row {rows[0]})" if len(rows) else ""
        return ValueError(
            f"{self.name} holds {text!a}{place}, which differs from {other_is} {other!a} only by "
            "surrounding spaces or Unicode form. Spell each id one way, for example with "
            "str.strip() and unicodedata.normalize('NFC', ...)."
        )


def tidy(text: str) -> str:
    """What an id looks like. `strip` alone leaves byte-order marks and zero-width spaces."""
    if text.isascii():
        return text.strip()
    return normalize("NFC", text.strip().strip("\ufeff\u200b").strip())


def _untidy(texts: list[str]) -> list[str]:
    if all(map(str.isascii, texts)) and list(map(str.strip, texts)) == texts:  # Twice as fast.
        return []
    return [text for text in texts if tidy(text) != text]


def _lookalikes(texts: list[str]) -> tuple[str, str] | None:
    """Two of these distinct strings that look the same, if there are any."""
    untidy = _untidy(texts)
    spellings = {text: text for text in texts} if untidy else {}
    for text in untidy:
        if (other := spellings.setdefault(tidy(text), text)) != text:
            return text, other
    return None


def id_column(values: Any, name: str) -> Column:
    return as_column([values] if isinstance(values, str | Real | UUID | Decimal) else values, name)


def read_ids(values: Any, name: str) -> Ids:
    """Check and number a column of ids, or a single id. `name` is what errors call it."""
    if type(values) is int and -(2**63) <= values < 2**63:  # Most requests need no more checks.
        return Ids(np.zeros(1, np.intp), np.array([values]), IdType("int64"), name)
    if type(values) is str and values.strip():
        return Ids(np.zeros(1, np.intp), np.array([values], object), IdType(), name)
    column = id_column(values, name)
    try:
        codes, found = factorize(column, name)
    except TypeError as error:
        raise _not_ids(name, str(error)) from error
    if found.dtype.kind in "OUT":
        objects = found.tolist()
        if (types := set(map(type, objects))) & {UUID, Decimal}:  # Two forms of an id may merge.
            merged, found = factorize(np.fromiter(map(_plain_object, objects), object), name)
            codes, objects = merged[codes], found.tolist()
            types = set(map(type, objects))
        found, dtype = _check_objects(objects, types, codes, name)
    else:
        dtype = found.dtype
    distinct = _plain_numbers(found, codes, name) if found.dtype != object else found
    # NumPy and the dataframe libraries have sorted already.
    if (distinct[1:] < distinct[:-1]).any():
        order = distinct.argsort(kind="stable")
        codes, distinct = np.argsort(order)[codes], distinct[order]
    categorical = isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)
    return Ids(codes, distinct, IdType(_name_of(dtype), categorical), name)


@cache
def _name_of(dtype: np.dtype) -> str:
    return dtype.name  # NumPy takes microseconds to work it out.


def read_id_column(table: Table, key: Any, argument: str) -> Ids:
    """The ids in the column that `key`, the value of `argument`, names or numbers."""
    position = table.position(key, argument)
    return read_ids(table.column_at(position), table.describe(position))


def _plain_object(value: Any) -> Any:
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    return str(value) if isinstance(value, UUID) else value


def _not_ids(name: str, found: str) -> TypeError:
    return TypeError(
        f"{name} cannot be used as ids ({found}): each id in this argument must be a string or a "
        "number. Check that it is the right column, or convert it to strings."
    )


def _check_objects(
    found: list[Any], types: set[type], codes: np.ndarray, name: str
) -> tuple[np.ndarray, np.dtype]:
    """Python objects as an array of strings or of numbers, and the dtype to give them back in."""
    if types == {str} and all(map(str.strip, found)):
        return np.array(found, dtype=object), np.dtype(object)
    if types == {int} and (numbers := _number_array(found)).dtype != object:
        return numbers, numbers.dtype
    gaps = [not value.strip() if isinstance(value, str) else is_missing(value) for value in found]
    refuse_missing(np.array(gaps, dtype=bool)[codes], name, "ids")
    for kind in types:
        if not issubclass(kind, str | Real) or kind is bool:
            raise _not_ids(name, f"it holds {kind.__name__} objects")
    texts = [str(value) for value in found if isinstance(value, str)]
    if texts and len(texts) == len(found):
        return np.array(texts, dtype=object), np.dtype(object)
    if texts:
        number = next(value for value in found if not isinstance(value, str))
        raise TypeError(
            f"{name} mixes text, such as {texts[0]!r}, with numbers, such as {number}, so that one "
            "id may be there in both forms. Convert the column to strings."
        )
    floats = np.array([value for value in found if not isinstance(value, Integral)])
    _refuse_rounded(floats, name)
    numbers = _number_array([int(value) if value % 1 == 0 else float(value) for value in found])
    if found and len(floats) == len(found):
        return numbers, floats.dtype
    return numbers, numbers.dtype if len(floats) or numbers.dtype != object else np.dtype("uint64")


def _plain_numbers(found: np.ndarray, codes: np.ndarray, name: str) -> np.ndarray:
    if found.dtype.kind not in "iuf":
        raise _not_ids(name, f"it holds {found.dtype} values")
    if found.dtype.kind == "f":
        if np.isnan(found).any():
            refuse_missing(np.isnan(found)[codes], name, "ids")
        _refuse_rounded(found, name)
        if (found % 1).any():
            return _number_array([int(v) if v.is_integer() else v for v in found.tolist()])
    if found.dtype == np.uint64:
        return _number_array(found.tolist())
    return found.astype(np.int64, copy=False)


def _refuse_rounded(floats: np.ndarray, name: str) -> None:
    if floats.size and np.abs(floats).max() >= 2.0 ** (np.finfo(floats.dtype).nmant + 1):
        raise ValueError(
            f"{name} holds ids as large as {np.abs(floats).max():.6g} as {floats.dtype}, which "
            "cannot tell such ids apart. Read the column as strings or as integers "
            '(dtype="Int64" in pandas).'
        )


def _number_array(numbers: list[Any]) -> np.ndarray:
    fits = all(type(number) is int and -(2**63) <= number < 2**63 for number in numbers)
    return np.array(numbers, dtype=np.int64 if fits else object)


def holds_text(ids: np.ndarray) -> bool:
    """Whether plain ids are strings."""
    return len(ids) > 0 and isinstance(ids[0], str)


class IdIndex:
    """The position of each id of one side. Adding an id takes constant time, amortised.

    Attributes
    ----------
    ids : ndarray
        The plain ids, by position.
    type : IdType
    """

    def __init__(self, ids: np.ndarray, id_type: IdType) -> None:
        self.ids, self.type = ids, id_type
        self._positions: dict[Any, int] | None = None
        #: The known ids that are not tidy, by their tidy form.
        self._spellings: dict[str, str] | None = None

    @classmethod
    def in_order(cls, values: Any, name: str) -> "IdIndex":
        """The index in which each id has the position that it has in `values`."""
        ids = read_ids(values, name)
        ids.refuse_repeats()
        return cls(ids.distinct[ids.codes], ids.type)

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self.ids, self.type)

    def editable(self) -> "IdIndex":
        """An index of the same ids to which more can be added: this one, if it allows that."""
        return self

    def at(self, positions: np.ndarray | slice) -> np.ndarray:
        """The plain ids at `positions`."""
        return self.ids[positions]

    def first(self) -> np.ndarray:
        """The first plain id, if there is one, which tells whether all are strings."""
        return self.ids[:1]

    def find(self, ids: np.ndarray, name: str) -> np.ndarray:
        """Like `locate_distinct`, for plain ids that have no rows."""
        return self.locate_distinct(Ids(np.empty(0, np.intp), ids, self.type, name))

    def find_exactly(self, ids: np.ndarray, name: str) -> np.ndarray:
        """The position of each of these plain ids, or -1 where it is not spelled just so."""
        if len(ids) and len(self) and holds_text(ids) != holds_text(self.first()):
            given, known = ("strings", "numbers")[:: 1 if holds_text(ids) else -1]
            raise TypeError(
                f"{name} holds {given}, such as {ids.item(0)!r}, but the known ids are {known}, "
                f"such as {self.first().item()!r}. Convert them to {known}."
            )
        return self._positions_of(ids)

    def _positions_of(self, ids: np.ndarray) -> np.ndarray:
        if self._positions is None:  # Made late: a fit has no need of it.
            self._positions = dict(zip(self.ids.tolist(), range(len(self)), strict=True))
        return np.fromiter(map(self._positions.get, ids.tolist(), repeat(-1)), np.intp, len(ids))

    def locate_distinct(self, ids: Ids) -> np.ndarray:
        """The position of each distinct id, or -1 where it is unknown and looks like no other."""
        positions = self.find_exactly(ids.distinct, ids.name)
        # Known ids always pass: a model from before this check may hold two that look the same.
        if holds_text(ids.distinct) and (unknown := ids.distinct[positions < 0].tolist()):
            for text, known in zip(unknown, self._known_spellings(unknown), strict=True):
                if known is not None:
                    raise ids.ambiguous(text, known, "the known id")
            if pair := _lookalikes(unknown):
                raise ids.ambiguous(*pair)
        return positions

    def _known_spellings(self, texts: list[str]) -> list[str | None]:
        """The known id that each of these unknown ones looks like, or None."""
        assert self._positions is not None
        if self._spellings is None:
            self._spellings = {tidy(text): text for text in _untidy(self.ids.tolist())}
        spellings = (self._spellings.get(text, text) for text in map(tidy, texts))
        return [text if text in self._positions else None for text in spellings]

    def locate(self, ids: Ids) -> np.ndarray:
        """The position of each row's id, or -1 where it is unknown."""
        return self.locate_distinct(ids)[ids.codes]

    def require(self, ids: Ids, advice: str) -> np.ndarray:
        """The position of each row's id, all of which must be known."""
        positions = self.locate_distinct(ids)
        if (unknown := positions < 0).any():
            raise ValueError(
                f"{ids.name} has {unknown.sum()} ids that the model does not know, such as "
                f"{ids.distinct.item(unknown.argmax())!r}. {advice}"
            )
        return positions[ids.codes]

    def add(self, ids: Ids) -> np.ndarray:
        """Append the ids that are unknown, and return the position of each row's id."""
        positions = self.locate_distinct(ids)
        unknown = positions < 0
        if unknown.any():
            new, size = ids.distinct[unknown], len(self)
            positions[unknown] = range(size, size + len(new))
            grown = resized(
                self.ids.astype(np.result_type(self.ids, new), copy=False), size + len(new)
            )
            grown[size:] = new
            self.ids = grown
            assert self._positions is not None
            self._positions.update(zip(new.tolist(), range(size, len(grown)), strict=True))
            if self._spellings is not None:
                self._spellings |= {tidy(text): text for text in _untidy(new.tolist())}
        return positions[ids.codes]

    def truncate(self, size: int) -> None:
        """Forget the ids that were added since there were `size`."""
        if self._positions is not None:
            for added in self.ids[size:].tolist():
                self._positions.pop(added, None)
        self.ids, self._spellings = self.ids[:size], None

    def raw(self, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The ids at `positions`, in the dtype that they came in."""
        return self.type.restore(self.at(positions))
