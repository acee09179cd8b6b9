"""The options that shape every list of a request, as the user gave them."""

from typing import Any, NamedTuple

from alsrec._core.diversity import similarity_of
from alsrec._core.ranker import Ranker
from alsrec._data.filters import Filters, Rules
from alsrec._data.item_values import ItemReader
from alsrec._data.parameters import check_number
from alsrec._kernels.ranking import Caps


class ListOptions(NamedTuple):
    allowed: Any = None
    banned: Any = None
    boost: Any = None
    groups: Any = None
    max_per_group: int | None = None
    diversity: float = 0.0
    reserved: Any = None
    reserved_share: float | None = None

    def check(self) -> None:
        """Refuse what is wrong for any model."""
        check_number("diversity", self.diversity, 0, 1)
        for items, size in (("groups", "max_per_group"), ("reserved", "reserved_share")):
            if (getattr(self, items) is None) != (getattr(self, size) is None):
                raise ValueError(f"{items} and {size} go together. Pass both, or neither.")
        if self.max_per_group is not None:
            check_number("max_per_group", self.max_per_group, 1, whole=True)
        if self.reserved_share is not None:
            check_number("reserved_share", self.reserved_share, 0, 1)

    def read(self, reader: ItemReader, model: Ranker) -> Filters:
        """The options by position. `model` is the bare one, which says what items are alike."""
        self.check()
        if not self.diversity and sum(value is not None for value in self) == 1:
            return Filters()
        allowed, banned, reserved = (
            reader.read(reader.items, getattr(self, name), name)
            for name in ("allowed", "banned", "reserved")
        )
        groups = reader.read(reader.groups, self.groups, "groups")
        rules = Rules(
            reader.read(reader.boost, self.boost, "boost"),
            groups and Caps(groups, min(int(self.max_per_group or 1), reader.n_items)),
            reserved,
            float(self.reserved_share or 0),
            float(self.diversity),
            similarity_of(model.predictor.for_lists(), model.n_threads) if self.diversity else None,
        )
        return Filters(allowed, banned, rules=rules)
