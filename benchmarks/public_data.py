"""Read the public data sets, and split them at random. README.md describes their files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

DEFAULT_FOLDER = Path("../shared/data")
SOURCES = {
    "amazon-beauty": "https://github.com/RUCAIBox/CIKM2020-S3Rec",
    "citeulike-a": "https://github.com/js05212/citeulike-a",
    "coat": "https://www.cs.cornell.edu/~schnabts/mnar/",
    "filmtrust": "https://guoguibing.github.io/librec/datasets.html",
    "foursquare-nyc": (
        "https://github.com/yingtaoluo/Spatial-Temporal-Attention-Network-for-POI-Recommendation"
    ),
    "gowalla": "https://github.com/xiangwang1223/neural_graph_collaborative_filtering",
    "lastfm-2k": "https://grouplens.org/datasets/hetrec-2011/",
    "ml-latest-small": "https://grouplens.org/datasets/movielens/",
    "movietweetings": "https://github.com/sidooms/MovieTweetings",
    "online-retail": "https://archive.ics.uci.edu/dataset/352/online+retail",
    "steam": "https://github.com/caserec/Datasets-for-Recommender-Systems",
    "tafeng": "https://github.com/liming-7/A-Next-Basket-Recommendation-Reality-Check",
}

COLUMNS = ["user", "item", "value", "time"]
#: The file and the options of `read_csv`, for each table that is not an "events.csv.gz".
TABLES = {
    "ml-latest-small": ("ratings.csv", {"header": 0, "names": COLUMNS}),
    "filmtrust": ("ratings.txt", {"sep": r"\s+", "names": COLUMNS[:3]}),
    "lastfm-2k": ("user_artists.dat", {"sep": "\t", "header": 0, "names": COLUMNS[:3]}),
}
LOWEST_LIKED = 8  # Of movietweetings' ratings, when they are taken as clicks.

#: The training matrix and the test matrix.
Split = tuple[sparse.csr_matrix, sparse.csr_matrix]


@dataclass(frozen=True)
class PublicData:
    """A folder with a subfolder for each data set."""

    folder: Path

    def path(self, name: str, file: str) -> Path:
        path = Path(self.folder, name, file)
        if not path.exists():
            raise SystemExit(
                f"There is no {path}. Get {name} from {SOURCES[name]} and lay it out as "
                "benchmarks/README.md describes, or pass the folder that holds it as --data."
            )
        return path

    def events(self, name: str) -> pd.DataFrame:
        """A table with the columns user and item, and value and time if the set has them."""
        if name == "online-retail":
            lines = pd.read_csv(
                self.path(name, "online_retail.csv.gz"), parse_dates=["InvoiceDate"]
            )
            sales = lines[lines.CustomerID.notna() & (lines.Quantity > 0)]
            sales = sales[["CustomerID", "StockCode", "Quantity", "InvoiceDate"]]
            return sales.set_axis(COLUMNS, axis="columns")
        file, options = TABLES.get(name, ("events.csv.gz", {}))
        return pd.read_csv(self.path(name, file), **options)

    def films(self) -> pd.DataFrame:
        """The title and genres of each item of ml-latest-small."""
        return pd.read_csv(self.path("ml-latest-small", "movies.csv"), index_col="movieId")

    def lists(self, name: str, file: str) -> sparse.csr_matrix:
        """A row of ones for each line of ids. A line's first number is not one of the ids."""
        with self.path(name, file).open() as lines:
            rows = [np.array(line.split()[1:], int) for line in lines]
        cells = np.arange(len(rows)).repeat([*map(len, rows)]), np.concatenate(rows)
        return sparse.csr_matrix((np.ones(len(cells[0]), np.float32), cells))

    def explicit(self, name: str) -> Split:
        """Ratings, with a tenth held out. coat has its published test, of random items."""
        if name == "coat":
            train, test = (
                np.loadtxt(self.path(name, f"{part}.ascii")) for part in ("train", "test")
            )
            return sparse.csr_matrix(train, dtype="f"), sparse.csr_matrix(test, dtype="f")
        return random_split(as_matrix(self.events(name), "mean"), 0.1)

    def implicit(self, name: str) -> Split:
        """Counts, with a fifth held out. gowalla has its published split."""
        if name == "gowalla":
            train, test = (self.lists(name, file) for file in ("train.txt", "test.txt"))
            test.resize(train.shape)
            return train, test
        if name == "citeulike-a":
            return random_split(self.lists(name, "users.dat"), 0.2)
        events = self.events(name)
        if name == "movietweetings":
            events = events[events.value >= LOWEST_LIKED].drop(columns="value")
        events = events[events.value > 0] if "value" in events else events.assign(value=1)
        train, test = random_split(as_matrix(events, "sum"), 0.2)
        if name not in ("lastfm-2k", "online-retail"):  # The others test only the users in train.
            test.data *= train.getnnz(axis=1).repeat(test.getnnz(axis=1)) > 0
            test.eliminate_zeros()
        return train, test


def as_matrix(events: pd.DataFrame, merge: str) -> sparse.csr_matrix:
    """Users by items, both in the order of their ids. `merge` combines the values of a pair."""
    values = events.groupby(["user", "item"]).value.agg(merge)
    return sparse.csr_matrix((values.to_numpy(np.float32), tuple(values.index.codes)))


def random_split(matrix: sparse.csr_matrix, test_share: float, seed: int = 0) -> Split:
    cells = matrix.tocoo()
    is_test = np.random.default_rng(seed).random(cells.nnz) < test_share

    def part(kept: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix(
            (cells.data[kept], (cells.row[kept], cells.col[kept])), cells.shape
        )

    return part(~is_test), part(is_test)
