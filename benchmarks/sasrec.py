"""RecTools' SASRec on the training part of amazon-beauty, for comparison with sequences.py.

It needs ``rectools[torch]``, whose pins clash with alsrec's, so give it its own environment.
"""

import argparse
import time

import pandas as pd
from public_data import DEFAULT_FOLDER, PublicData


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=PublicData, default=str(DEFAULT_FOLDER), metavar="FOLDER")
    options.add_argument("--epochs", type=int, default=1)
    options.add_argument("--step", type=int, default=1, help="take one user in so many")
    options.add_argument("--threads", type=int, default=2)
    arguments = options.parse_args()

    import torch
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    torch.set_num_threads(arguments.threads)
    events = arguments.data.events("amazon-beauty")
    train = events.query("split == 'train'").rename(columns={"user": "user_id", "item": "item_id"})
    n_items, train = train.item_id.nunique(), train[train.user_id % arguments.step == 0]
    train = train.assign(weight=1.0, datetime=pd.to_datetime(train.time, unit="D"))
    data = Dataset.construct(train[["user_id", "item_id", "weight", "datetime"]])
    # The size in the paper, rather than RecTools' larger default.
    model = SASRecModel(n_factors=64, n_heads=1, session_max_len=50, epochs=arguments.epochs)
    start = time.perf_counter()
    model.fit(data)
    seconds = (time.perf_counter() - start) / arguments.epochs
    sizes = f"{train.user_id.nunique()} users and {train.item_id.nunique()} of {n_items} items"
    print(f"{seconds:.1f} s an epoch, on {sizes}")


if __name__ == "__main__":
    main()
