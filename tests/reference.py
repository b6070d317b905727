"""The methods of docs/methods.md, written naively. Nothing here comes from fastml."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np


def entropy(counts):
    total = sum(counts)
    return -sum(count / total * math.log2(count / total) for count in counts if count)


def gain(column, y, weights, n_classes):
    sides = [np.bincount(y[side], weights[side], n_classes) for side in (column == 0, column == 1)]
    remaining = sum(side.sum() * entropy(side) for side in sides) / weights.sum()
    return entropy(sides[0] + sides[1]) - remaining


@dataclass
class Node:
    counts: np.ndarray
    depth: int
    attribute: int = -1
    gain: float = 0.0
    children: tuple = ()

    def as_leaf(self):
        return Node(self.counts, self.depth)


def grow(X, y, n_classes, weights=None, depth=0, **rules):
    weights = np.ones(len(y)) if weights is None else weights
    node = Node(np.bincount(y, weights, n_classes), depth)
    if node.counts.max() / node.counts.sum() >= rules.get("beta", 1):
        return node
    if depth == rules.get("max_depth"):
        return node
    gains = {}
    for attribute, column in enumerate(X.T):
        lighter = min(weights[column == 0].sum(), weights[column == 1].sum())
        if lighter > 0 and lighter >= (rules.get("min_samples_leaf") or 0):
            gains[attribute] = gain(column, y, weights, n_classes)
    if not gains or max(gains.values()) < rules.get("min_gain", 0) - 1e-12:
        return node
    node.attribute = min(at for at in gains if gains[at] >= max(gains.values()) - 1e-12)
    node.gain = gains[node.attribute]
    sides = [X[:, node.attribute] == value for value in (0, 1)]
    node.children = [grow(X[s], y[s], n_classes, weights[s], depth + 1, **rules) for s in sides]
    return node


def breadth_first(root):
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    return nodes


def path(root, row):
    nodes = [root]
    while nodes[-1].children:
        nodes.append(nodes[-1].children[int(row[nodes[-1].attribute])])
    return nodes


def predict(root, X):
    return np.array([path(root, row)[-1].counts.argmax() for row in X])


def mix(state, value):
    z = ((state ^ value) + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def words(row):
    return [
        sum(int(bit) << at for at, bit in enumerate(row[w : w + 64]))
        for w in range(0, len(row), 64)
    ]


def fold_of_row(seed, n_folds, row):
    return (row + mix(seed, row // n_folds)) % n_folds


def smoothed_share(nodes):
    share = nodes[0].counts[1] / nodes[0].counts.sum()
    for node in nodes[1:]:
        share = (node.counts[1] + 10 * share) / (node.counts.sum() + 10)
    return share


def resolve(roots, prototypes, row, resolver, size=None, seed=0):
    paths = [path(root, row) for root in roots]
    yes = [label for label, nodes in enumerate(paths) if nodes[-1].counts.argmax() == 1]
    everyone, sign = range(len(roots)), 1 if yes else -1

    def nearness(label):
        largest = np.argsort(-prototypes[label], kind="stable")[:size]
        return -((row - prototypes[label])[largest] ** 2).sum()

    score = {
        "random": lambda label: 0,
        "depth": lambda label: -sign * len(paths[label]),
        "gain": lambda label: sign * sum(node.gain for node in paths[label]),
        "prototype": nearness,
        "probability": lambda label: math.log(smoothed_share(paths[label])),
    }[resolver]
    candidates = everyone if resolver == "probability" or not yes else yes
    best = max(map(score, candidates))
    tied = [label for label in candidates if score(label) >= best - 1e-9]
    for word in words(row):
        seed = mix(seed, word)
    return tied[seed % len(tied)]


def leaves(root):
    return [node for node in breadth_first(root) if not node.children]


def risk_of(root, risk):
    if risk == "error":
        return sum(leaf.counts.sum() - leaf.counts.max() for leaf in leaves(root))
    return sum(leaf.counts.sum() * entropy(leaf.counts) for leaf in leaves(root))


def prune(root, alpha, risk, total=None):
    """The smallest subtree that minimises risk + alpha × leaves."""
    total = total or root.counts.sum()

    def cost(node):
        return risk_of(node, risk) / total + alpha * len(leaves(node))

    kept = replace(root, children=[prune(child, alpha, risk, total) for child in root.children])
    return kept if cost(kept) < cost(root.as_leaf()) - 1e-13 else root.as_leaf()


def pruning_path(root, risk):
    """(alpha, subtree), from the unpruned tree to its root, by cutting the weakest link."""
    steps = [(0.0, root)]
    while root.children:
        strengths = [
            (risk_of(node.as_leaf(), risk) - risk_of(node, risk)) / (len(leaves(node)) - 1)
            for node in breadth_first(root)
            if node.children
        ]
        alpha = min(strengths) / root.counts.sum()
        root = prune(root, alpha := alpha * (alpha > 1e-13), risk)
        steps.append((alpha, root))
    return steps


def relative(weights):
    """As they count unless they are whole: with a mean of 1, over the rows that have any."""
    return None if weights is None else weights / weights[weights > 0].mean()


def ridge(X, y, alpha, weights=None, fit_intercept=True, penalize_intercept=False):
    """Weights and intercept, by least squares on the rows and one extra row for each penalty."""
    roots = np.ones(len(X)) if weights is None else np.sqrt(weights)
    design = np.column_stack([X, np.full(len(X), float(fit_intercept))]) * roots[:, None]
    penalties = np.diag(np.append(np.ones(X.shape[1]), penalize_intercept)) * math.sqrt(alpha)
    goals = np.concatenate([(y.T * roots).T, np.zeros((len(penalties), *y.shape[1:]))])
    solution = np.linalg.lstsq(np.vstack([design, penalties]), goals, rcond=None)[0]
    return solution[:-1].T, solution[-1]


def ridge_cv_rmse(X, y, alpha, splits, weights=None, **options):
    weights = np.ones(len(X)) if weights is None else weights
    squares, total = 0.0, 0.0
    for train, test in splits:
        coefficients, intercept = ridge(X[train], y[train], alpha, weights[train], **options)
        errors = (X[test] @ coefficients.T + intercept - y[test]).reshape(len(test), -1)
        squares = squares + weights[test] @ (errors**2).mean(axis=1)
        total = total + weights[test].sum()
    return math.sqrt(squares / total)


def exact_ridge(X, y, alpha):
    """(XᵀX + λI) W = Xᵀy in rational arithmetic."""
    rows = np.array([[*map(Fraction, row)] for row in np.column_stack([X, y]).tolist()])
    system = rows[:, :-1].T @ rows
    for at in range(len(system)):
        system[at, at] += Fraction(alpha)
    for at in range(len(system)):
        system[at] = system[at] / system[at, at]
        for other in set(range(len(system))) - {at}:
            system[other] = system[other] - system[other, at] * system[at]
    return system[:, -1].astype(float)


def log_loss_slope(X, y, weights, W):
    """Loss, gradient and Hessian by W, (classes − 1, columns), where class 0 scores 0."""
    loss, gradient, hessian = 0.0, np.zeros(W.size), np.zeros((W.size, W.size))
    for row, label, weight in zip(X, y, weights):
        shares = np.exp(np.append(0, W @ row))
        shares /= shares.sum()
        loss -= weight * math.log(shares[label])
        gradient += weight * np.kron((shares - np.eye(len(shares))[label])[1:], row)
        spread = np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])
        hessian += weight * np.kron(spread, np.outer(row, row))
    return loss, gradient, hessian


def ridge_covariance(design, y, penalties, weights):
    """σ²·A⁻¹GA⁻¹, σ² and its degrees of freedom, where a weight counts rows."""
    gram = (design.T * weights) @ design
    inverse = np.linalg.inv(gram + np.diag(penalties))
    residuals = y - design @ inverse @ design.T @ (weights * y)
    freedom = weights.sum() - np.trace(inverse @ gram)
    noise = weights @ residuals**2 / freedom
    return noise * inverse @ gram @ inverse, noise, freedom


def sandwich(design, gradients, informations, weights, penalty):
    """HC3, from each row's gradient and information by its scores. Leverage is their mean."""
    own = [w * np.kron(each, np.outer(x, x)) for x, each, w in zip(design, informations, weights)]
    inverse = np.linalg.inv(sum(own) + penalty)
    middle = np.zeros(inverse.shape)
    for x, gradient, weight, information in zip(design, gradients, weights, own):
        leverage = np.trace(inverse @ information) / len(gradient)
        pull = weight * np.kron(gradient, x) / (1 - leverage)
        middle += np.outer(pull, pull)
    return inverse @ middle @ inverse


def hats(values, knots, has_gap):
    """A curve's design: for each knot a function that is 1 there and 0 at the rest; the gap."""
    gaps = np.isnan(values)
    lines = [np.where(gaps, 0, np.interp(values, knots, unit)) for unit in np.eye(len(knots))]
    return np.column_stack(lines + [gaps] * has_gap)


def rowwise_products(first, second):
    return np.array([np.kron(one, other) for one, other in zip(first, second)])


def additive_fit(design, y, covariance, weights, logistic):
    """The scores at the optimum, for a free intercept and coefficients of this covariance."""
    values, vectors = np.linalg.eigh(covariance)
    X = np.column_stack([np.ones(len(y)), design @ vectors * np.sqrt(values.clip(0))])
    penalty, solution = np.diag([0] + [1] * len(values)), np.zeros(X.shape[1])
    for _ in range(50 if logistic else 1):
        means = 1 / (1 + np.exp(-X @ solution)) if logistic else X @ solution
        curvatures = weights * (means * (1 - means) if logistic else 1)
        pull = X.T @ (weights * (y - means)) - penalty @ solution
        solution = solution + np.linalg.solve((X.T * curvatures) @ X + penalty, pull)
    return X @ solution
