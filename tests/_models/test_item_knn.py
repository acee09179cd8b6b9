import numpy as np
import pandas as pd
import pytest
from events import shares_of
from files import rewritten
from numpy.testing import assert_allclose
from reference import small_counts

from alsrec import ItemKNN, Recommender, load, save

X = small_counts()
ALL = 40  # More neighbours than there are items.
each_similarity = pytest.mark.parametrize("similarity", ["cosine", "bm25"])


def strengths(counts, fitted_on=X):
    return np.log(1 + (np.e - 1) * counts / np.median(fitted_on[fitted_on > 0]))


def similarities(counts, similarity, shrinkage=2, weights=1, fitted_on=X):
    vectors, seen, n_items = strengths(counts, fitted_on) * weights, counts > 0, counts.shape[1]
    if similarity == "bm25":
        mean_length = np.count_nonzero(fitted_on) / fitted_on.any(axis=1).sum()
        length = seen.sum(axis=1, keepdims=True) / mean_length
        vectors = 2.2 * vectors / (vectors + 1.2 * (0.25 + 0.75 * length))
    norms = np.linalg.norm(vectors, axis=0)
    found = vectors.T @ vectors / (np.outer(norms, norms) + shrinkage).clip(1e-300)
    return found * (1 - np.eye(n_items))


def events_of(counts):
    return pd.DataFrame(np.argwhere(counts), columns=["user", "item"]), counts[counts > 0]


def recommender(counts, similarity="cosine", n_neighbors=ALL):
    """Its ids are the rows and columns of `counts`, empty ones too."""
    model = ItemKNN(n_neighbors, similarity=similarity, shrinkage=2).fit(counts)
    rec = Recommender.from_model(model, *(pd.Series(range(size)) for size in counts.shape))
    return rec.set_history(*events_of(counts))


def learned(model):
    """The dense matrix of the similarities that a model or a Recommender keeps."""
    predictor = getattr(model, "estimator_", model).predictor_
    dense = np.zeros((n := predictor.n_items, n))
    np.add.at(dense, (np.arange(n)[:, None], predictor.neighbours), predictor.similarities)
    return dense


def test_an_item_that_shares_no_user_is_no_neighbour():
    found, _ = ItemKNN().fit([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1]]).similar_items(0, 3)
    assert found.tolist() == [[1, -1, -1]]


def test_weights_that_leave_no_model_are_refused():
    with pytest.raises(ValueError, match="Every weight is zero"):
        ItemKNN().fit(X, entry_weight=np.zeros(X.shape))


def test_huge_equal_weights_are_as_good_as_none():
    model = ItemKNN(ALL, similarity="cosine", shrinkage=2)
    model.fit(np.float32(X), entry_weight=np.full(X.shape, 1e30))
    assert_allclose(learned(model), similarities(X, "cosine"), rtol=1e-5)


@each_similarity
@pytest.mark.parametrize("shrinkage", [0, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_similarities_and_scores_match_the_dense_formulas(similarity, shrinkage, weighted):
    weights = np.random.default_rng(0).uniform(0.5, 2, X.shape) if weighted else 1
    options = {"entry_weight": weights} if weighted else {}
    model = ItemKNN(ALL, similarity=similarity, shrinkage=shrinkage).fit(X, **options)
    relative = weights / weights[X > 0].mean() if weighted else 1
    expected = similarities(X, similarity, shrinkage, relative)
    assert_allclose(learned(model), expected)
    popularity = model.predictor_.popularity_weight * ((X > 0) * weights).sum(axis=0)
    scores = (strengths(X) * relative) @ expected + popularity
    assert_allclose(model.decision_function(X, **options), scores)


@each_similarity
def test_only_the_nearest_are_kept_and_scores_and_shares_come_from_them(similarity):
    rec, kept = recommender(X, similarity, 4), similarities(X, similarity)
    kept *= kept >= np.sort(kept)[:, [-4]]
    assert_allclose(learned(rec), kept)
    popularity = rec.estimator_.predictor_.popularity_weight * (X > 0).sum(axis=0)
    for item in range(24):
        shares = (strengths(X)[0] * kept[:, item])[X[0] > 0]
        assert_allclose(shares_of(rec, 0, item), shares)
        assert rec.predict([(0, item)])[0] == pytest.approx(shares.sum() + popularity[item])
    nearest = rec.similar_items(2, 4)
    assert nearest["similar_item"].tolist() == np.argsort(-kept[2])[:4].tolist()
    assert_allclose(nearest["score"], np.sort(kept[2])[:-5:-1])


def test_cosine_updates_equal_a_refit():
    """The median count is fixed by the fit, and BM25's weights of untouched items go stale."""
    clicks = 1.0 * (X > 0)
    first = clicks[:20, :18] * (np.random.default_rng(0).random((20, 18)) < 0.7)
    rec, refit = recommender(first), recommender(clicks)
    later = events_of(clicks - np.pad(first, ((0, 10), (0, 6))))[0].sample(frac=1, random_state=0)
    for start in range(0, len(later), 5):
        rec.partial_fit(later[start : start + 5])
    order = np.argsort(rec.item_ids_)
    assert_allclose(learned(rec)[order][:, order], learned(refit))


@each_similarity
def test_an_update_of_every_item_equals_the_formula_on_the_scale_of_the_fit(similarity):
    more = small_counts(seed=1)
    rec = recommender(X, similarity).set_params(refit_after=None).partial_fit(*events_of(more))
    assert_allclose(learned(rec), similarities(X + more, similarity))


def test_a_new_item_takes_the_place_of_the_weakest_neighbour():
    rec, counts = recommender(X, n_neighbors=3), np.column_stack([X, X[:, 2]])
    expected = np.append(learned(rec)[2], similarities(counts, "cosine")[2, 24])
    expected *= expected >= np.sort(expected)[-3]
    pairs, y = events_of(X[:, [2]])
    rec.partial_fit(pairs.assign(item=24), y)
    assert_allclose(learned(rec)[2], expected)
    assert rec.recommend_from_history([2], [9], n=1)["item"].tolist() == [24]


def test_removal_leaves_the_similarities_of_the_rest():
    rec = recommender(X).remove_users([0, 7]).remove_items([0, 9])
    rest = np.delete(np.delete(X, [0, 7], axis=0), [0, 9], axis=1)
    assert_allclose(learned(rec), similarities(rest, "cosine"))


def test_items_that_only_a_removed_user_had_lose_their_neighbours():
    rec = recommender(X).partial_fit([(30, 24), (30, 25)])
    assert learned(rec)[24, 25] > 0
    assert not learned(rec.remove_users(30))[24:].any()


@pytest.mark.parametrize("index", [-1, 24])
def test_a_file_with_a_neighbour_that_is_no_item_is_refused(index, tmp_path):
    def spoil(_, arrays):
        [name] = (name for name in arrays if name.endswith("neighbours"))
        arrays[name][3, 1] = index

    save(ItemKNN(4, shrinkage=2).fit(X), tmp_path / "model")
    with pytest.raises(ValueError, match=r"damaged.*neighbour"):
        load(rewritten(tmp_path / "model", spoil))


def test_without_histories_it_says_how_to_get_them():
    rec = Recommender.from_model(ItemKNN(4, shrinkage=2).fit(X), np.arange(30), np.arange(24))
    for call in (
        lambda: rec.predict([(0, 1)]),
        lambda: rec.recommend(0, exclude_seen=False),
        lambda: rec.explain(0, 1),
    ):
        with pytest.raises(ValueError, match=r"holds no histories.*set_history"):
            call()
    assert len(rec.recommend_from_history([1, 2], n=3)) == 3


def test_users_cannot_be_compared():
    with pytest.raises(ValueError, match="no similar users"):
        recommender(X).similar_users(0)
