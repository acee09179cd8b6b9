"""Turn what a file of format version 1 holds into what one of version 2 would."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    if state["class"] != "Recommender":
        return _model(state)
    model, sums = _model(state["estimator"]), state["history"]
    model["predictor"]["typical"] = [state[side]["typical"] for side in ("users", "items")]
    history = None if sums is None else {"values": sums, "weights": None}
    if sums is not None and sums.dtype.kind == "c":  # Weight x rating, and the weight.
        if not (sums.data.imag > 0).all():
            raise ValueError("a rating has no weight")
        means = csr_array((sums.data.real / sums.data.imag, sums.indices, sums.indptr), sums.shape)
        history = {"values": means, "weights": sums.data.imag.copy()}
    for side in ("users", "items"):
        state[side]["features"] = None  # Those of `add_users` and `add_items` were not kept.
    counts = {"n_fitted": 0 if sums is None else sums.nnz, "n_changed": 0}
    limit = np.inf if "rating_range_" in model["predictor"]["attributes"] else 1.0
    return (
        state
        | counts
        | {"context": None}
        | {"estimator": model, "history": history, "weight_limit": limit, "timeline": None}
    )


def _model(state: dict[str, Any]) -> dict[str, Any]:
    fitted, sides = state["attributes"], (state["users"], state["items"])
    priors, grams = ([side[part] for side in sides] for part in ("prior", "gram"))
    # A subclass has another name, so the attributes tell which model it is.
    if "solver_" in fitted:
        names, own = {"weight": "gram_weight", "means": "feature_means"}, _als(fitted, priors)
    elif "n_entries_" in fitted:
        names = {"weight": "n_entries"}
        own = {"reg": fitted["reg_"], "n_entries": fitted["n_entries_"]}
    elif "rank_by_" in fitted:
        names, own = {"level": "exposure"}, {"by_click": fitted["rank_by_"] == "click"}
        own["objective"] = {name.removesuffix("_"): value for name, value in fitted.items()}
    else:
        names = {"level": "mean_rating"}
        own = {
            "fill": {"by": fitted["fill_"], "global_mean": fitted["mean_"]},
            "of_ones": [prior["slope"][1:] for prior in priors],
            "of_fills": [prior["mean"][1:] for prior in priors],
        }
    own["rows"] = [{names.get(name, name): a for name, a in side["rows"].items()} for side in sides]
    own["grams"] = grams if "solver_" in fitted or "fill_" in fitted else None
    del fitted["n_features_in_"], fitted["global_bias_"]  # The predictor tells these.
    own["attributes"] = fitted
    return state | {"predictor": own}


def _als(fitted: dict[str, Any], priors: list[dict[str, Any]]) -> dict[str, Any]:
    objective = {name.removesuffix("_"): value for name, value in fitted.items()}
    objective["total_weights"] = [prior["cells"] for prior in reversed(priors)]
    if noise := fitted.get("noise_variance_"):
        objective |= {"noise": noise, "reg": 1.0}
    if "alpha_" in fitted:
        weighing = objective | {"form": fitted["confidence_"]}
    else:
        weighing = {"unit": fitted["weight_scale_"]}
    for prior in priors:
        prior["least_count"] = prior["fewest"]
        if prior["encoding"] is not None:
            no_limits = np.full(prior["encoding"].shape[1], 1e300) * [[-1], [1]]
            prior["feature_map"] = {
                "encoding": np.vstack([prior["encoding"], no_limits]),
                "coefficients": prior["coefficients"],
                "typical_length": prior["reach"],
                "trust": 0.0,  # It was not measured.
                "guides_rows": True,
            }
    iterative = fitted["solver_"] == "cg"
    return {"objective": objective, "weighing": weighing, "priors": priors, "iterative": iterative}
