from dataclasses import dataclass

import numpy as np
import pytest

from alsrec._core.state import from_state, saved, to_state


@dataclass
class Part:
    factors: np.ndarray = saved("factors", "n k")
    labels: np.ndarray = saved("labels", "n", np.int32)


@dataclass
class Whole:
    parts: tuple[Part, Part] = saved("parts")
    mean: np.ndarray = saved("mean", "1+k")
    scale: float = saved("scale")
    note: str | None = saved("note", default=None)
    cache: int = 0


def part(n, k=2, n_labels=None, dtype="f4", label_dtype="i4"):
    return {"factors": np.ones((n, k), dtype), "labels": np.zeros(n_labels or n, label_dtype)}


STATE = {"parts": [part(4), part(5)], "mean": np.ones(3, "f4"), "scale": 0.5, "note": "a"}


def test_only_saved_fields_go_round_and_an_older_file_gets_the_default():
    np.testing.assert_equal(to_state(from_state(Whole, STATE)), STATE)
    older = from_state(Whole, {name: STATE[name] for name in ("parts", "mean", "scale")})
    assert (older.note, older.parts[1].factors.shape) == (None, (5, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parts": [part(4), part(5, k=3)]}, "factors should be"),
        ({"parts": [part(4), part(0)]}, "factors should be"),
        ({"parts": [part(4), part(5, dtype="f8")]}, "factors should be float32"),
        ({"parts": [part(4, dtype="i4"), part(5)]}, "factors should be float32"),
        ({"parts": [part(4), part(5, n_labels=4)]}, "labels should be"),
        ({"parts": [part(4), part(5, label_dtype="i8")]}, "labels should be int32"),
        ({"parts": [part(4)]}, "shorter"),
        ({"mean": np.ones(2, "f4")}, r"mean should be float32 of shape \(1\+k\)"),
        ({"mean": np.ones((3, 1), "f4")}, "mean should be"),
        ({"mean": np.full(3, np.nan, "f4")}, "mean should be finite"),
        ({"mean": [1.0, 1.0, 1.0]}, "mean has the wrong type"),
        ({"mean": None}, "mean has the wrong type"),
        ({"scale": "1"}, "scale has the wrong type"),
        ({"scale": np.inf}, "scale should be finite"),
        ({"note": 3}, "note has the wrong type"),
    ],
)
def test_wrong_shapes_and_types_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        from_state(Whole, STATE | change)


def test_renaming_a_field_does_not_change_the_file():
    @dataclass
    class Renamed:
        vectors: np.ndarray = saved("factors", "n k")
        groups: np.ndarray = saved("labels", "n", np.int32)

    state = to_state(Part(**part(4)))
    renamed = from_state(Renamed, state)
    assert renamed.vectors is state["factors"]
    np.testing.assert_equal(to_state(renamed), part(4))
