"""Draw doc/fit_times.png, the README's chart, from the measurements in doc/fit_times.csv."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

DOC = Path(__file__).parents[1] / "doc"


def main() -> None:
    times = pd.read_csv(DOC / "fit_times.csv")
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for panel, (model, rows) in zip(panels, times.groupby("Model", sort=False), strict=True):
        labels = rows["Workload"] + ", k=" + rows["k"].astype(str)
        peers = ", ".join(rows["Fastest peer"].unique())
        panel.barh(labels, rows["Peer (s)"], color="0.8", label=f"fastest peer ({peers})")
        bars = panel.barh(labels, rows["alsrec (s)"], color="C0", label="alsrec")
        panel.bar_label(bars, rows["Whole fit"], padding=4)
        panel.set(title=f"{model.capitalize()} ALS", xlabel="Seconds to the same loss, two cores")
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False, loc="upper right", fontsize="small")
        panel.set_xlim(0, 1.2 * times["Peer (s)"].max())
    panels[0].invert_yaxis()
    figure.savefig(DOC / "fit_times.png", dpi=110)


if __name__ == "__main__":
    main()
