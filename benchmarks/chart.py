"""Draw the README's chart from the table "cg" in a file that ``fit.py --csv`` wrote."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

TIMES = Path(__file__).parents[1] / "doc" / "fit_times.csv"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("csv", nargs="?", type=Path, default=TIMES, help="the PNG goes beside it")
    path = options.parse_args().csv
    by_rank = pd.read_csv(path).query("Table == 'cg'").groupby("k")
    figure, panels = plt.subplots(
        1, len(by_rank), figsize=(9, 3.4), sharey=True, squeeze=False, layout="constrained"
    )
    for panel, (k, rows) in zip(panels[0], by_rank, strict=True):
        peers = ", ".join(rows["Peer"].str.split().str[0].unique())
        slow = panel.barh(rows["Workload"], 1, color="0.8", label=f"fastest peer ({peers})")
        fast = panel.barh(rows["Workload"], 1 / rows["To its loss"], color="C0", label="alsrec")
        panel.bar_label(slow, rows["Peer (s)"].map("{:.3g} s".format), padding=4)
        panel.bar_label(fast, rows["To its loss"].map("{:.1f}x".format), padding=4)
        panel.set(title=f"Implicit ALS, k={k}", xlabel="Time to the same loss", xticks=[])
        panel.set_xlim(0, 1.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.legend(frameon=False, ncols=2, loc="upper left", bbox_to_anchor=(0, -0.08))
    panels[0, 0].invert_yaxis()
    figure.savefig(path.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()
