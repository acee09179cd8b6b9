"""Ids in arrays that can be searched where they lie, so that a mapped model needs no dict."""

import json
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from alsrec._core import require, saved
from alsrec._core.state import from_state, to_state
from alsrec._data.ids import IdIndex, IdType, holds_text, tidy
from alsrec._saving.archive import as_bytes

_POSITION_BITS = 31
_LAST_POSITION = 2**_POSITION_BITS - 1
_SEPARATOR = len(", ")


@dataclass
class Integers:
    ids: np.ndarray = saved("ids", "n", np.int64)
    #: The positions that sort the ids.
    order: np.ndarray = saved("order", "n", np.int64)

    @classmethod
    def of(cls, ids: np.ndarray) -> Self:
        return cls(ids, np.argsort(ids, kind="stable"))

    def __len__(self) -> int:
        return len(self.ids)

    def check(self) -> None:
        is_within = self.order.view(np.uint64).max() < len(self)
        require(
            is_within and _ascends(self.ids[self.order]), "the ids are repeated or out of order"
        )

    def whole(self) -> np.ndarray:
        return self.ids

    def at(self, positions: np.ndarray) -> np.ndarray:
        return self.ids[positions]

    def candidates(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a place in `ids` and a position, among which are all the pairs that match."""
        if ids.dtype == object:  # Some are fractions, or too large.
            ids = ids.clip(-(2**63), 2**63 - 1).astype(np.int64)
        places = np.searchsorted(self.ids, ids, sorter=self.order)
        return np.arange(len(ids)), self.order.take(places, mode="clip")


@dataclass
class Texts:
    """Strings, or numbers that int64 cannot hold, as the bytes of one JSON list."""

    text: np.ndarray = saved("ids", "bytes", np.uint8)
    #: Where each id begins in the text, and where one more would.
    starts: np.ndarray = saved("starts", "1+n", np.int64)
    #: Each id's hash with its position in the low bits, ascending.
    keys: np.ndarray = saved("keys", "n", np.int64)

    @classmethod
    def of(cls, ids: np.ndarray) -> Self:
        values = ids.tolist()
        lengths = np.fromiter(map(len, map(json.dumps, values)), np.int64) + _SEPARATOR
        keys = np.sort(_hashes(ids) | np.arange(len(ids)))
        return cls(as_bytes(values), np.append(1, lengths).cumsum(), keys)

    def __len__(self) -> int:
        return len(self.keys)

    def check(self) -> None:
        fits = (self.starts[0], self.starts[-1]) == (1, len(self.text) + 1)
        require(fits and _ascends(self.starts), "the ids do not match their text")
        is_within = (self.keys & _LAST_POSITION).max() < len(self)
        require(is_within and _ascends(self.keys), "the ids' keys are out of range or of order")

    def whole(self) -> np.ndarray:
        return _parsed(self.text.tobytes(), len(self))

    def at(self, positions: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(positions, return_inverse=True)
        starts, stops = self.starts[:-1][distinct], self.starts[1:][distinct] - _SEPARATOR
        pieces = map(self.text.data.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        return _parsed(b"[%b]" % b",".join(pieces), len(distinct))[places]

    def candidates(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As for `Integers`. The ids that only look like one of `ids` are among them too."""
        hashes = _hashes(ids)
        starts = np.searchsorted(self.keys, hashes)
        counts = np.searchsorted(self.keys, hashes | _LAST_POSITION, "right") - starts
        places = (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        return np.arange(len(ids)).repeat(counts), self.keys[places] & _LAST_POSITION


def _hashes(ids: np.ndarray) -> np.ndarray:
    texts = map(tidy if holds_text(ids) else str, ids.tolist())
    checksums = [zlib.crc32(text.encode(errors="surrogatepass")) for text in texts]
    return np.array(checksums, np.int64) << _POSITION_BITS


def _ascends(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def _parsed(text: bytes, n_ids: int) -> np.ndarray:
    try:
        ids = json.loads(text)
        require(isinstance(ids, list) and len(ids) == n_ids and _are_plain(ids), "they are no ids")
    except ValueError as error:
        raise ValueError(
            "The text of the ids in the model's file is damaged. Copy or save the model again."
        ) from error
    return np.array(ids, dtype=object)


def _are_plain(ids: list[Any]) -> bool:
    return (types := set(map(type, ids))) <= {int, float} or types == {str}


class StoredIdIndex(IdIndex):
    """An index that reads only the ids that it is asked about. It cannot `add` any."""

    def __init__(self, stored: Integers | Texts, id_type: IdType) -> None:
        self._stored, self.type = stored, id_type
        self._sample = stored.at(np.array([0]))

    @property
    def ids(self) -> np.ndarray:  # type: ignore[override]
        return self._stored.whole()

    def __len__(self) -> int:
        return len(self._stored)

    def editable(self) -> IdIndex:
        return IdIndex(self.ids, self.type)

    def at(self, positions: np.ndarray | slice) -> np.ndarray:
        return self.ids[positions] if isinstance(positions, slice) else self._stored.at(positions)

    def first(self) -> np.ndarray:
        return self._sample

    def _positions_of(self, ids: np.ndarray) -> np.ndarray:
        places, candidates = self._stored.candidates(ids)
        positions, matches = np.full(len(ids), -1, np.intp), self.at(candidates) == ids[places]
        positions[places[matches]] = candidates[matches]
        return positions

    def _known_spellings(self, texts: list[str]) -> list[str | None]:
        candidates = self._stored.candidates(np.array(texts, dtype=object))[1]
        spellings = {tidy(text): text for text in self.at(candidates).tolist()}
        return [spellings.get(tidy(text)) for text in texts]


def id_state(index: IdIndex) -> dict[str, Any]:
    ids, id_type = index.ids, {"dtype": index.type.dtype, "categorical": index.type.categorical}
    if not len(ids):
        return {"ids": ids, "id_type": id_type}
    stored = Texts.of(ids) if ids.dtype == object else Integers.of(ids)
    return to_state(stored) | {"id_type": id_type}


def id_index(state: dict[str, Any], in_place: bool = False) -> IdIndex:
    """Undo `id_state`. Files of version 1 have only the ids, which cannot be used `in_place`."""
    id_type = IdType(state["id_type"]["dtype"], state["id_type"]["categorical"])
    index = IdIndex(state["ids"], id_type)
    if kind := Texts if "keys" in state else Integers if "order" in state else None:
        (stored := from_state(kind, state)).check()
        index = StoredIdIndex(stored, id_type)
    if not (in_place and kind):
        ids = (index := index.editable()).ids.tolist()
        plain = index.ids.dtype in (np.int64, object) and _are_plain(ids)
        require(plain and len(set(ids)) == len(ids), "the ids are not distinct strings or numbers")
    kinds = "O" if holds_text(index.first()) else "Oiuf"
    require(np.dtype(id_type.dtype).kind in kinds, "the ids have a wrong type")
    return index
