"""Time the evaluation of all users beside implicit's and irspack's evaluators.

All three rank with the same factors, so their NDCG should agree. Only alsrec's time includes
folding the users in and measuring a popularity baseline.
"""

import numpy as np
from common import parser, print_table, print_versions, timed
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from irspack import Evaluator
from irspack.recommenders.base import BaseRecommender
from scipy import sparse
from threadpoolctl import threadpool_limits
from workloads import workload

from alsrec import ImplicitALS
from alsrec.model_selection import evaluate, mask_split


def for_peers(matrix: sparse.csr_array) -> sparse.csr_matrix:
    arrays = matrix.data, matrix.indices, matrix.indptr.astype(np.int32)
    return sparse.csr_matrix(arrays, shape=matrix.shape)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--workload", default="music")
    options.add_argument("--users", type=int, help="evaluate only the first so many users")
    args = options.parse_args()
    print_versions("implicit", "irspack")
    train, test = mask_split(workload(args.workload), random_state=0)
    model = ImplicitALS(64, n_threads=args.threads, random_state=0).fit(train)
    train, test = for_peers(train[: args.users]), for_peers(test[: args.users])
    users, items = model.user_factors_[: args.users].copy(), model.item_factors_.copy()

    with threadpool_limits(1, "blas"):  # implicit warns otherwise.
        peer = AlternatingLeastSquares(64, num_threads=args.threads)
    peer.user_factors, peer.item_factors = users, items

    class Factors(BaseRecommender):
        def _learn(self) -> None:
            raise NotImplementedError

        def get_score(self, rows: np.ndarray) -> np.ndarray:
            return users[rows] @ items.T

        def get_score_block(self, begin: int, end: int) -> np.ndarray:
            return users[begin:end] @ items.T

    wrapped = Factors(train)
    runs = {
        "alsrec": lambda: evaluate(model, test, train=train)["model"]["ndcg@10"],
        "implicit": lambda: ranking_metrics_at_k(
            peer, train, test, 10, show_progress=False, num_threads=args.threads
        )["ndcg"],
        "irspack": lambda: Evaluator(test, n_threads=args.threads).get_score(wrapped)["ndcg"],
    }
    with threadpool_limits(args.threads):
        print_table(["", "seconds", "NDCG@10"], ([name, *timed(run)] for name, run in runs.items()))


if __name__ == "__main__":
    main()
