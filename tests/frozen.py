"""Saved models that every later release must open, and the questions that they must answer.

    python tests/frozen.py tests/saved/version_N

writes the files and their answers with the installed alsrec. Run it once for a format version, with
the release that introduces it. tests/saved/version_1 was written by 0.1.0.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import alsrec
from alsrec import BPR, ExplicitALS, ExposureALS, ImplicitALS, ImputedSVD, Recommender

N_USERS, N_ITEMS = 36, 30


def make_data():
    """Ratings in which users like the items of their own parity, which the features reveal."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(N_USERS, size=(2, 900))
    kept = (items < N_ITEMS) & (((users + items) % 2 == 0) | (rng.random(900) < 0.15))
    users, items = users[kept], items[kept]
    stars = 1 + 3 * ((users + items) % 2 == 0) + rng.integers(2, size=len(users))
    events = pd.DataFrame({"who": [f"u{user:02}" for user in users], "what": items, "y": stars})
    matrix = events.pivot_table("y", "who", "what", fill_value=0).to_numpy(np.float32)
    return events, sparse.csr_array(matrix)


def parity(n):
    return np.eye(2)[np.arange(n) % 2]


def make_models():
    events, matrix = make_data()
    people = pd.DataFrame(parity(N_USERS + 1), columns=["even", "odd"])
    people["who"] = [f"u{user:02}" for user in range(N_USERS + 1)]
    goods = np.arange(N_ITEMS + 2), sparse.csr_array(parity(N_ITEMS + 2))
    models = {
        "explicit": ExplicitALS(3),
        "explicit_fixed": ExplicitALS(5, reg=0.1, reg_scaling="weight"),
        "implicit": ImplicitALS(5),
        "implicit_fixed": ImplicitALS(
            3, reg=0.02, alpha=2, reg_scaling="weight", popularity_exponent=0.5
        ),
        "bpr": BPR(3, max_iter=20),
        "exposure": ExposureALS(3, rank_by="click"),
        "svd": ImputedSVD(3, fill="item"),
    }
    for name, model in models.items():
        model.set_params(random_state=0)
        table = Recommender(model, user="who", item="what")
        yield f"{name}_table", table.fit(events, events["y"])
        if name in ("explicit", "implicit"):
            table.set_params(user_features=people, item_features=goods, dtype="float64")
        table.fit(events[60:], events["y"][60:], 1 + events["what"][60:] % 3)
        table.partial_fit(events[:60], events["y"][:60]).partial_fit([("late", 50)] * 2, [4, 5])
        if table.item_features is not None:
            table.add_items(([51], parity(1))).add_users((["later"], parity(1)))
        yield f"{name}_updated", table.remove_users("u05").remove_items(7)
        yield f"{name}_matrix", model.fit(matrix)
        if name in ("explicit", "implicit"):
            model.set_params(item_features=parity(N_ITEMS))
            yield f"{name}_matrix_features", model.fit(matrix, user_features=parity(N_USERS))


def ask_model(model, has_features):
    matrix = make_data()[1][:4]
    features = {"user_features": parity(4)} if has_features else {}
    attributes = ["n_features_in_", "global_bias_", *(n for n in vars(model) if n.endswith("_"))]
    return {
        "scores": model.decision_function(matrix, **features)[:, ::3],
        "factors": model.transform(matrix, **features),
        "best": model.recommend(matrix, 3, **features)[1],
        "similar users": model.similar_users([0, 1], 3)[1],
    } | {name: getattr(model, name) for name in attributes}


def ask_recommender(recommender):
    users = ["u01", "u02", "u36", "late", "later", "stranger"]
    pairs = [(user, item) for user in users for item in (0, 1, 31, 50, 51, 99)]
    answers = {
        "scores": [recommender.predict([pair])[0] for pair in pairs],
        "best": recommender.recommend(users, 3)["score"],
        "visitor": recommender.recommend_from_history([2, 4, 9], [5, 4, 1], n=3)["score"],
        "reasons": recommender.explain("u01", 3)["contribution"],
        "history": recommender.history_[[1]].toarray(),
    }
    news = [("u01", 99), ("stranger", 3), ("stranger", 5)]
    recommender.partial_fit(news, [5, 4, 2])
    return answers | {"scores after an update": [recommender.predict([p])[0] for p in pairs]}


def ask(path, **options):
    """The answers of a saved model, by question."""
    model = alsrec.load(path, **options)
    if isinstance(model, Recommender):
        return ask_recommender(model)
    return ask_model(model, path.stem.endswith("features"))


if __name__ == "__main__":
    folder, lines = Path(sys.argv[1]), []
    for name, model in make_models():
        path = folder / f"{name}.npz"
        alsrec.save(model, path)
        answers = {question: np.asarray(found).tolist() for question, found in ask(path).items()}
        lines.append(f'"{path.name}": {json.dumps(answers)}')
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
