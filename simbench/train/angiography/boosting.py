"""The shadow paper's classifier: PCA and RUSBoost, exported to ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from imblearn.ensemble import RUSBoostClassifier
from onnx import TensorProto, helper, numpy_helper
from sklearn.decomposition import PCA
from sklearn.tree import DecisionTreeClassifier

from simbench.geometry.vectors import Array
from simbench.perception.angiography.paper import FEATURES

_TREES, _RATE, _LEAVES = 100, 0.05, 11


def _evened(weights: Array, labels: Array) -> Array:
    """Scaled so that both classes weigh the same."""
    classes = labels.astype(int)
    return weights / np.bincount(classes, weights)[classes]


class _EvenTree(DecisionTreeClassifier):
    """imbalanced-learn fits a tree to even classes, judges it on uneven ones, and stops at the
    first that is worse than chance: after about 20. So both get even weights here."""

    def fit(self, X: Array, y: Array, sample_weight: Array) -> Any:
        return super().fit(X, y, _evened(sample_weight, y))


def boost(
    examples: Sequence[tuple[Array, Array]], pixels: int, seed: int
) -> tuple[Any, Any, Array, Array]:
    """Fit to about `pixels` of the (features, labels) maps. Also returns those pixels' values."""
    rng, share = np.random.default_rng(seed), pixels / sum(each.size for _, each in examples)
    chosen = [rng.uniform(size=labels.shape) < share for _, labels in examples]
    values = np.concatenate([maps[:, at].T for (maps, _), at in zip(examples, chosen, strict=True)])
    labels = np.concatenate([each[at] for (_, each), at in zip(examples, chosen, strict=True)])
    axes = PCA(FEATURES).fit(values.astype(float))
    trees = RUSBoostClassifier(
        _EvenTree(max_leaf_nodes=_LEAVES),
        n_estimators=_TREES,
        learning_rate=_RATE,
        random_state=seed % 2**32,
    )
    trees.fit(axes.transform(values), labels, _evened(np.ones(len(labels)), labels))
    return axes, trees, values, labels


def best_majority(votes: Array, labels: Array) -> float:
    """The vote above which calling a shadow makes the fewest errors."""
    levels = np.unique(votes.round(4))
    cuts = (levels[1:] + levels[:-1]) / 2
    missed = np.searchsorted(np.sort(votes[labels]), cuts)
    passed = np.searchsorted(np.sort(votes[~labels]), cuts)
    return float(cuts[np.argmin(missed - passed)]) if len(cuts) else 0.0


def export_trees(axes: Any, trees: Any, majority: float, path: Path) -> Path:
    """From (1, feature, row, column) to `trees.decision_function` less `majority`."""
    nodes, leaves = [], []
    weights = 2 * trees.estimator_weights_ / trees.estimator_weights_.sum()
    for number, (estimator, weight) in enumerate(zip(trees.estimators_, weights, strict=False)):
        tree = estimator.tree_
        for node in range(tree.node_count):
            if tree.children_left[node] < 0:
                nodes.append((number, node, "LEAF", 0, 0.0, 0, 0))
                leaves.append((number, node, 0, weight * (2 * tree.value[node, 0].argmax() - 1)))
            else:
                split = (tree.feature[node], tree.threshold[node])
                children = (tree.children_left[node], tree.children_right[node])
                nodes.append((number, node, "BRANCH_LEQ", *split, *children))
    node_names = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
    )
    columns: dict[str, Any] = {
        f"{prefix}_{name}": np.array(column).tolist()
        for prefix, names, rows in (
            ("nodes", node_names, nodes),
            ("target", ("treeids", "nodeids", "ids", "weights"), leaves),
        )
        for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }
    constants = {
        "rows": np.array([-1, FEATURES]),
        "mean": axes.mean_.astype(np.float32),
        "axes": axes.components_.T.astype(np.float32),
        "one": np.array([1, 1]),
    }
    step = helper.make_node
    steps = [
        step("Transpose", ["grey"], ["pixels"], perm=[0, 2, 3, 1]),
        step("Reshape", ["pixels", "rows"], ["table"]),
        step("Sub", ["table", "mean"], ["centred"]),
        step("MatMul", ["centred", "axes"], ["components"]),
        step(
            "TreeEnsembleRegressor",
            ["components"],
            ["votes"],
            domain="ai.onnx.ml",
            n_targets=1,
            base_values=[-majority],
            **columns,
        ),
        step("Shape", ["grey"], ["size"], start=2),
        step("Concat", ["one", "size"], ["shape"], axis=0),
        step("Reshape", ["votes", "shape"], ["scores"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, count, "rows", "columns"])]
        for name, count in (("grey", FEATURES), ("scores", 1))
    ]
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(steps, "rusboost", ends[0], ends[1], stored)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
