"""RecTools' SASRec on the training part of amazon-beauty, for comparison with sequences.py.

It needs ``rectools[torch]``, whose pins clash with alsrec's, so run it in an environment of its own.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--shared", type=Path, default=Path("../shared"))
    options.add_argument("--epochs", type=int, default=1)
    options.add_argument("--threads", type=int, default=2)
    arguments = options.parse_args()
    torch.set_num_threads(arguments.threads)
    events = pd.read_csv(arguments.shared / "data/amazon-beauty/events.csv.gz")
    train = events.query("split == 'train'").rename(columns={"user": "user_id", "item": "item_id"})
    train = train.assign(weight=1.0, datetime=pd.to_datetime(train.time, unit="D"))
    data = Dataset.construct(train[["user_id", "item_id", "weight", "datetime"]])
    # The size in the paper, rather than RecTools' larger default.
    model = SASRecModel(n_factors=64, n_heads=1, session_max_len=50, epochs=arguments.epochs)
    start = time.perf_counter()
    model.fit(data)
    print(f"{(time.perf_counter() - start) / arguments.epochs:.1f} s an epoch")


if __name__ == "__main__":
    main()
