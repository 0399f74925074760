"""Boosted trees from scikit-learn, as plain arrays. Only training needs that library."""

import numpy as np
from threadpoolctl import threadpool_limits

from modewatch.models.forecast.trees import DEPTH, SPLITS
from modewatch.models.records import Floats
from modewatch.offline_training.forecasting.settings import TREES


def boost(inputs: Floats, soon: Floats, later: Floats, seed: int) -> tuple[Floats, Floats, Floats]:
    """Inputs, thresholds, and leaves that sum to the log-odds of a row's weight `soon` against `later`."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    near = np.flatnonzero(soon > 0.01 * (soon + later))
    if not len(near):
        return np.zeros((0, SPLITS)), np.zeros((0, SPLITS)), np.zeros((0, SPLITS + 1))
    # The library takes ten times as long to find bins for weighted rows as to grow the trees.
    edges = np.quantile(inputs[::7], np.arange(1, TREES.bins) / TREES.bins, axis=0).T
    bins = np.column_stack([np.searchsorted(*pair) for pair in zip(edges, inputs.T, strict=True)])
    trees = HistGradientBoostingClassifier(
        learning_rate=TREES.rate,
        max_iter=TREES.trees,
        max_leaf_nodes=TREES.leaves,
        max_depth=DEPTH,
        min_samples_leaf=TREES.leaf_rows,
        l2_regularization=TREES.penalty,
        max_features=TREES.input_share,
        early_stopping=False,
        random_state=seed % 2**32,
    )
    rows, labels = np.append(near, np.arange(len(inputs))), np.arange(len(near) + len(inputs)) < len(near)
    with threadpool_limits(1):
        trees.fit(bins[rows], labels, np.append(soon[near], later))
    # There is no public way to the nodes. A test compares these arrays with the library's own answers.
    places, splits, leaves = map(
        np.array, zip(*(_complete(tree.nodes) for (tree,) in trees._predictors), strict=True)
    )
    leaves[0] += trees._baseline_prediction.item()
    return places.astype(np.float64), edges[places, splits.astype(np.int64)], leaves


def _complete(nodes: np.ndarray) -> tuple[np.ndarray, Floats, Floats]:
    """A tree with every level full. A leaf that came early is repeated below itself."""
    order = [0]
    for place in range(SPLITS):
        node = nodes[order[place]]
        order += [order[place]] * 2 if node["is_leaf"] else [node["left"], node["right"]]
    splits = nodes[order[:SPLITS]]
    return splits["feature_idx"], splits["num_threshold"], nodes["value"][order[SPLITS:]]
