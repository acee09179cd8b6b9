"""Write the files of format version 1 that every later release must open.

    python tests/saved/write_version_1.py

Never run this once version 1 is released. A later version gets files of its own.
"""

import json
from pathlib import Path

import numpy as np

import alsrec

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    pairs = [(f"u{user}", int(item)) for user, item in rng.integers(12, size=(90, 2))]
    values = [1 + 3 * ((int(user[1:]) + item) % 2) + rng.random() for user, item in pairs]
    answers = {}
    for model in (alsrec.ExplicitALS(2), alsrec.ImplicitALS(2, reg=1, alpha=2)):
        name = f"version_1_{type(model).__name__}.npz"
        recommender = alsrec.Recommender(model, random_state=0).fit(pairs, values)
        alsrec.save(recommender, FOLDER / name)
        saved = recommender.recommend(["u1", "stranger"], 3).tolist()
        recommender.partial_fit([("u1", 99), ("stranger", 3)], [5, 4])
        updated = recommender.predict([("u1", 99), ("stranger", 4)]).tolist()
        answers[name] = {"recommended": saved, "predicted_after_update": updated}
    (FOLDER / "version_1.json").write_text(json.dumps(answers) + "\n")
