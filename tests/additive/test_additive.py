import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

import fastml
import fastml.distributed
from fastml import AdditiveClassifier, AdditiveRegressor, FastmlWarning, fit_batches
from fastml.additive._backfitting import Backfit
from fastml.additive._joint import JointSolve
from fastml.additive._joint_design import JointDesign, locate
from fastml.additive._pairs import score_pairs
from fastml.additive._smoothing import Limits, Prior, Smoother
from fastml.additive._term_fit import TermFit, TermRows
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._slots import Slots, add_residual_sides
from fastml.linear.families._amounts import Normal
from fastml.linear.families._classes import Binomial
from fastml.linear.families._observations import Observations
from fastml.linear.fitted._axes import Levels
from fastml.linear.solvers._newton import Stopping
from tests import reference
from tests.samples import bits, chunks, houses, partitioned, seeds, uncached_kernel


@uncached_kernel
def residual_sides(slots, model, sides):
    return add_residual_sides(slots, model, sides)


FRAME, PRICE, GRADE = houses()
PAIRS = [("area", "rooms"), ("area", "city"), ("city", "heating"), ("rooms", "lift")]


def curved(n_rows, seed=0, pair=0.0, n_columns=6):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_columns))
    scores = (
        np.sin(4 * X[:, 0])
        + 2 * np.abs(X[:, 1])
        + (X[:, 2] > 0.3)
        - 1.35
        + pair * X[:, 0] * X[:, 3]
    )
    return X, scores + rng.normal(0, 0.5, n_rows), scores > rng.logistic(size=n_rows)


def pairs_of(model):
    return sorted(term.columns for term in model.terms_ if len(term.columns) == 2)


def design_of(layout, frame):
    """Without the intercept."""

    def of_axis(axis):
        cells = frame.iloc[:, axis.column]
        if hasattr(axis, "knots"):
            return reference.hats(cells.to_numpy(float), axis.knots, axis.size > len(axis.knots))
        levels = layout.schema.levels[axis.column]
        return np.eye(axis.size)[[axis.cells[levels.index(v if v == v else None)] for v in cells]]

    pairs = [reference.rowwise_products(*map(of_axis, pair)) for pair in layout.pairs]
    return np.hstack([*map(of_axis, layout.columns), *pairs])


@settings(max_examples=10)
@given(seeds, st.booleans(), st.sampled_from([3, 48, 100]))
def test_sums_equal_those_of_a_dense_design(seed, logistic, max_knots):
    rng, frame = np.random.default_rng(seed), houses(seed)[0]
    frame["area"] = rng.normal(size=300)
    model = AdditiveRegressor(pairs=PAIRS, max_knots=max_knots).fit(frame, PRICE)
    layout, frame = model._model.layout, frame.assign(area=1.5 * frame.area)
    X = np.column_stack([np.ones(300), design_of(layout, frame)])
    y, weights = rng.integers(0, 2, 300), rng.uniform(0.5, 2, 300)
    used = {at: span for at, span in enumerate(layout.spans) if at != seed % 10}
    bases = {at: rng.normal(size=(span.stop - span.start, at % 4)) for at, span in used.items()}
    family = Binomial() if logistic else Normal()
    design = JointDesign(layout, family, None, bases, np.zeros(len(layout)))
    table = fastml.Ridge()._reader().read(frame, y).table
    rows = locate(layout, False, Observations(table, y, weights, weights))
    sums = design.sum(rows, point := rng.normal(0, 0.2, len(design)), True, True)
    Z = np.column_stack([X[:, 0], *(X[:, span] @ bases[at] for at, span in used.items())])
    scores = Z @ point
    means = special.expit(scores) if logistic else scores
    losses = np.logaddexp(0, scores) - y * scores if logistic else (y - scores) ** 2 / 2
    curvatures = weights * (means * (1 - means) if logistic else 1)
    expected = weights @ losses, Z.T @ (weights * (means - y)), (Z.T * curvatures) @ Z
    for ours, theirs in zip(sums.slope, expected):
        assert_allclose(ours, theirs, atol=1e-9)
    for span, own, (products,) in zip(layout.spans, layout.slot_spans, sums.spreads):
        gram = (X[:, span].T * weights) @ X[:, span]
        assert_allclose(products, gram if products.ndim == 2 else gram.diagonal(), atol=1e-9)
        (places, values), sides = rows.slots.some(own), np.zeros(len(gram) + 1)
        total = residual_sides(Slots(places - span.start, values), (means, weights, scores), sides)
        residuals = -means - weights * scores
        assert_allclose([*sides[:-1], total], [*residuals @ X[:, span], residuals.sum()], atol=1e-9)


@pytest.mark.parametrize("y", [PRICE, GRADE == "top", GRADE], ids=["amounts", "two", "three"])
@pytest.mark.parametrize("weights", [np.ones(300), 1.0 + np.arange(300) % 3])
def test_the_fit_equals_a_dense_one_at_its_smoothing(monkeypatch, y, weights):
    found, run, logistic = [], JointSolve.run, y is not PRICE
    monkeypatch.setattr(
        JointSolve, "run", lambda *given, **named: found.append(given[0]) or run(*given, **named)
    )
    y = np.where(np.arange(300) % 4 == 0, np.roll(y, 1), y)
    model = (AdditiveClassifier if logistic else AdditiveRegressor)(
        pairs=PAIRS, weighting="counts", n_jobs=1
    )
    model.fit(FRAME, y, weights)
    scores = (model.decision_function if logistic else model.predict)(FRAME)
    targets = y[:, None] == model.classes_[-len(found) :] if logistic else y[:, None]
    for solve, target, ours in zip(found, targets.T, scores.reshape(300, -1).T, strict=True):
        design, layout = solve._design, solve._design.layout
        basis = np.zeros((len(layout), len(design)))
        for at, own in design.bases.items():
            basis[layout.spans[at], design.spans[at]] = own
        covariance = (basis[1:, 1:] * solve._prior.variances()) @ basis[1:, 1:].T
        expected = reference.additive_fit(
            design_of(layout, FRAME), target, covariance, weights / weights.mean(), logistic
        )
        assert_allclose(ours, expected, atol=2e-3 if logistic else 1e-7)


def prior_of(shapes):
    """One strength of 1, with these shapes."""
    size = len(shapes)
    padded = np.column_stack([shapes, np.zeros((size, 2))])
    return Prior.of(np.zeros((size, 3), int), padded, np.full(size, np.inf), np.ones(1), np.ones(1))


@given(seeds, st.integers(1, 50), st.booleans())
def test_freedom_and_support_equal_their_definitions(seed, size, diagonal):
    rng = np.random.default_rng(seed)
    X, y, variances = rng.normal(size=(50, size)), rng.normal(size=50), rng.uniform(0.1, 3, size)
    X = linalg.orth(X) * rng.uniform(1, 5, size) if diagonal else X
    products = (X.T @ X).diagonal()[None].copy() if diagonal else np.triu(X.T @ X)
    smoother = Smoother(products, prior_of(variances))
    solution = smoother.solve(X.T @ y, np.full(size, 2.0))
    inverse = linalg.inv(X.T @ X + np.diag(1 / variances))
    assert_allclose(solution.weights, inverse @ X.T @ y, atol=1e-10)
    assert_allclose(solution.freedom, np.diag(inverse @ X.T @ X))
    if not diagonal:
        assert_allclose(smoother.root() @ smoother.root().T, inverse, atol=1e-12)
    likelihoods = [
        stats.multivariate_normal.logpdf(
            y, cov=2 * (np.eye(50) + (X * variances)[:, :k] @ X[:, :k].T)
        )
        for k in range(size + 1)
    ]
    assert_allclose(solution.support, 2 * np.diff(likelihoods), atol=1e-8)


@pytest.mark.parametrize("size", [32, 33, 100])
def test_a_factor_of_several_blocks_is_inverted(size):
    X = np.random.default_rng(size).normal(size=(150, size))
    smoother = Smoother(X.T @ X, prior_of(np.ones(size)))
    smoother.solve(np.ones(size), np.ones(size))
    inverse = linalg.inv(X.T @ X + np.eye(size))
    assert_allclose(smoother.root() @ smoother.root().T, inverse, atol=1e-12)


@given(seeds, st.sampled_from([1e-5, 1, 1e3]))
def test_updates_climb_to_the_top_of_the_marginal_likelihood(seed, start):
    rng, shapes = np.random.default_rng(seed), 1 / np.arange(1.0, 9)
    X = rng.normal(size=(50, 8))
    y, noise = X @ rng.choice([-1, 1], 8) + rng.normal(size=50), np.ones(8)
    smoother = Smoother(X.T @ X, prior_of(start * shapes))
    for _ in range(25):
        smoother.solve(X.T @ y, noise)
        smoother.update(X.T @ y, noise, Limits(1e3, np.inf, 1e10))
    below, at, above = (
        stats.multivariate_normal.logpdf(
            y, cov=np.eye(50) + (X * factor * smoother.prior.variances()) @ X.T
        )
        for factor in (0.99, 1, 1.01)
    )
    assert below < at > above


@given(seeds)
def test_pair_scores_equal_a_cross_table(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, [[3], [5], [2]], (3, 90)).astype("u1")
    rows = rng.random((90, 4))
    scores = np.zeros((2, 3))
    score_pairs(
        cells, np.array([3, 5, 2]), rows, 0.7, np.array([[0, 1], [1, 2]]), np.empty((25, 4)), scores
    )
    for ours, pair in zip(scores, (cells[:2], cells[1:])):
        total, weight, squares, _ = pd.DataFrame(rows).groupby(list(pair)).sum().to_numpy().T
        chance = squares / (weight + 0.7)
        assert_allclose(
            ours, [(total**2 / (weight + 0.7) - chance).sum(), chance.sum(), chance @ chance]
        )


@pytest.mark.parametrize("logistic", [False, True])
def test_known_curves_and_one_pair_are_recovered_within_their_bands(logistic):
    X, y, labels = curved(30_000 if logistic else 5000, pair=2)
    model = AdditiveClassifier().fit(X, labels) if logistic else AdditiveRegressor().fit(X, y)
    terms = {term.name: term for term in model.terms_}
    assert pairs_of(model) == [("x0", "x3")]
    for name, curve in ("x0", lambda x: np.sin(4 * x)), ("x1", lambda x: 2 * np.abs(x) - 1):
        misses = terms[name].values - curve(terms[name].points[0])
        assert np.abs(misses).mean() < 0.05
        assert 0.3 < np.sqrt(np.mean((misses / terms[name].standard_error) ** 2)) < 2
    assert terms["x0 × x3"].importance == pytest.approx(2 / 3, rel=0.1)
    assert max(terms[name].importance for name in ("x3", "x4", "x5")) < 0.06


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_is_kept_on_data_without_one(seed):
    X, y, labels = curved(1500, seed)
    X[:, 4] = X[:, 0] + X[:, 4] / 2
    assert (
        pairs_of(AdditiveRegressor().fit(X, y)) + pairs_of(AdditiveClassifier().fit(X, labels))
        == []
    )


def test_terms_are_centred_and_add_up_to_the_prediction():
    model = AdditiveRegressor(pairs=PAIRS, target_transform="log1p", weighting="counts")
    weights = 1 + np.arange(300) % 2
    model.fit(FRAME, PRICE + 20, weights)

    def basis(name, points):
        if points.dtype == object:
            return FRAME[name].fillna("(missing)").to_numpy()[:, None] == points
        return reference.hats(
            FRAME[name].to_numpy(float), points[points == points], bool(np.isnan(points[-1]))
        )

    total = model.intercept_
    for term in model.terms_:
        bases = [*map(basis, term.columns, term.points)]
        part = (reference.rowwise_products(*bases) if bases[1:] else bases[0]) @ term.values.ravel()
        for own in bases if bases[1:] else [np.ones((300, 1))]:  # A pair has no one-column share.
            assert_allclose((part * weights) @ own, 0, atol=1e-8)
        assert term.importance == pytest.approx(
            np.sqrt(np.average(part**2, weights=weights)), abs=1e-9
        )
        total += part
    assert_allclose(np.expm1(total), model.predict(FRAME))
    assert [t.importance for t in model.terms_] == sorted(
        (t.importance for t in model.terms_), reverse=True
    )


def test_curves_are_flat_beyond_their_ends_and_the_unseen_adds_nothing():
    model = AdditiveRegressor().fit(
        {"x": np.arange(60.0), "k": ["a", "b"] * 30}, np.arange(60.0) + np.tile([0, 8], 30)
    )
    rows = {"x": [-1e300, 0, 59, 1e300, None], "k": ["a", "a", "b", "b", "c"]}
    assert_allclose(model.predict(rows), [0, 0, 67, 67, model.intercept_], atol=1e-3)
    with pytest.raises(ValueError, match="'x' of X contains infinity"):
        model.predict({"x": [np.inf], "k": ["a"]})


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.slow
def test_beyond_the_sample_all_routes_give_one_model_in_few_passes(monkeypatch, client, logistic):
    monkeypatch.setattr("fastml.additive._sample._SAMPLED_ROWS", 4000)
    X, y, labels = curved(20_000, pair=2)
    frame = pd.DataFrame(X).assign(k=np.where(X[:, 5] > 0.999, "rare", "usual"))
    y = labels if logistic else y
    passes = []
    model = (AdditiveClassifier if logistic else AdditiveRegressor)(n_jobs=2).fit(frame, y)
    batched = fit_batches(clone(model), lambda: passes.append(1) or chunks(3333, frame, y))
    on_cluster = fastml.distributed.fit(clone(model), partitioned(frame, [9, 9, 7000]), y, client)
    for other in batched, on_cluster:
        assert_allclose(other._model.coefficients, model._model.coefficients, atol=1e-6)
    assert_array_equal(
        clone(model).set_params(n_jobs=1).fit(frame, y)._model.coefficients,
        model._model.coefficients,
    )
    assert len(passes) <= (6 if logistic else 3)
    sampled = clone(model).fit(frame[:4000], y[:4000])
    assert model._model.errors.mean() < 0.7 * sampled._model.errors.mean()
    residuals = y - (model.predict_proba(frame)[:, 1] if logistic else model.predict(frame))
    assert abs(residuals.mean()) < 1e-4


def test_many_classes_beat_a_linear_model():
    X, y, _ = curved(3000)
    y, linear = np.digitize(y, [-0.5, 0.5]), fastml.LogisticRegression()
    ours, theirs = (
        m.fit(X[:2000], y[:2000]).predict_proba(X[2000:]) for m in (AdditiveClassifier(), linear)
    )
    assert log_loss(y[2000:], ours) < 0.65 * log_loss(y[2000:], theirs)
    weightless = AdditiveClassifier(class_weight={1: 0}).fit(X, y)
    others = AdditiveClassifier().fit(X[y != 1], y[y != 1])
    assert_array_equal(weightless.predict(X) == 1, False)
    assert_allclose(weightless.predict_proba(X)[:, ::2], others.predict_proba(X), atol=1e-9)


def test_weights_that_are_not_whole_only_compare_rows():
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    ours, scaled = (
        AdditiveRegressor().fit(FRAME, PRICE, weights * unit).predict(FRAME) for unit in (1, 1e-6)
    )
    assert_allclose(ours, scaled)


@pytest.mark.parametrize(("unit", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_units_do_not_matter(unit, offset):
    moved = FRAME.assign(area=FRAME.area * unit + offset)
    model = AdditiveRegressor().fit(moved, PRICE * unit + offset)
    assert_allclose(
        (model.predict(moved) - offset) / unit,
        AdditiveRegressor().fit(FRAME, PRICE).predict(FRAME),
        atol=1e-4,
    )


def test_awkward_tables():
    days = np.datetime64("2024-01-01") + np.arange(300)
    frame = FRAME.assign(
        day=days, id=[f"r{at}" for at in range(300)], empty=np.nan, same=1, word="a"
    )
    y = PRICE + 30 * np.sin(np.arange(300) / 30)
    terms = {term.name: term for term in AdditiveRegressor().fit(frame, y).terms_}
    assert [terms[name].importance for name in ("id", "empty", "same", "word")] == [0] * 4
    assert (terms["day"].points[0][0], terms["day"].importance) == (
        days[0],
        pytest.approx(21, abs=3),
    )
    assert AdditiveRegressor().fit(frame[:30], PRICE[:30]).score(frame[30:], PRICE[30:]) > 0.85
    assert_array_equal(AdditiveRegressor().fit(frame, np.full(300, 0.1)).predict(frame), 0.1)
    assert_allclose(
        AdditiveRegressor(pairs=[(0, 1)]).fit(frame[["same", "word"]], y).predict(frame), y.mean()
    )
    assert AdditiveClassifier().fit(frame, FRAME.area > 50).score(frame, FRAME.area > 50) == 1


@pytest.mark.slow
def test_hundreds_of_columns_stay_within_the_cap():
    X, y, _ = curved(400, n_columns=200)
    model = AdditiveRegressor().fit(X, y)
    assert {term.name for term in model.terms_[:3]} == {"x0", "x1", "x2"}
    assert sum(term.values.size for term in model.terms_) <= 6000
    X = bits(0, 1000, 200)[0]
    assert (
        AdditiveClassifier()
        .fit(X[:800], X[:800, 3] ^ X[:800, 4])
        .score(X[800:], X[800:, 3] ^ X[800:, 4])
        == 1
    )
    with pytest.raises(ValueError, match="2,001 columns in an additive model are past the limit"):
        AdditiveRegressor().fit(np.zeros((2, 2001)), [0, 1])


def test_pairs_may_be_counted_or_listed():
    X, y, _ = curved(2000, pair=2)
    y += X[:, 4] * X[:, 5]
    found = [
        pairs_of(AdditiveRegressor(pairs=pairs).fit(X, y))
        for pairs in (0, 1, 9, [(5, "x1"), (1, 5)])
    ]
    assert found == [[], [("x0", "x3")], [("x0", "x3"), ("x4", "x5")], [("x1", "x5")]]
    for pairs, cause in (
        ("all", "pairs must be"),
        ([(0, 0)], "two different"),
        ([(0, "z")], "holds 'z'"),
        (-1, "at least 0"),
    ):
        with pytest.raises(ValueError, match=cause):
            AdditiveRegressor(pairs=pairs).fit(X, y)
    with pytest.raises(ValueError, match="one number a row"):
        AdditiveRegressor().fit(X, X)


def test_cross_validation_equals_refitting():
    for model, y in (
        (AdditiveRegressor(target_transform="log1p"), PRICE + 20),
        (AdditiveClassifier(), GRADE),
    ):
        ours = fastml.cross_validate(model, FRAME, y, cv=KFold(3))
        theirs = cross_val_predict(model, FRAME, y, cv=KFold(3))
        assert ours.predictions.tolist() == pytest.approx(theirs.tolist())
    with pytest.warns(FastmlWarning, match="'city' has more than max_categories=2"):
        fastml.cross_validate(AdditiveRegressor(max_categories=2), FRAME, PRICE, cv=2)


def test_text_lists_the_terms():
    model = AdditiveRegressor().fit({"size": ["s", "l\n"] * 20}, [1, 5] * 20)
    assert [
        line.split() for line in fastml.export_text(model, feature_names=["n"]).splitlines()
    ] == [
        ["y", "=", "3", "+"],
        ["term", "importance", "lowest", "highest"],
        ["n", "2", "-2", "at", "s", "+2", "at", r"'l\n'"],
    ]
    assert fastml.export_text(AdditiveClassifier().fit(FRAME, GRADE)).count("log-odds of") == 3


@pytest.mark.parametrize("y", [PRICE, GRADE], ids=["amounts", "classes"])
def test_every_kind_of_term_is_drawn_with_the_users_names(pyplot, y):
    frame = FRAME.assign(day=np.datetime64("2024-01-01") + PRICE.astype(int)).rename(
        columns={"rooms": "$a^$"}
    )
    model = (AdditiveRegressor if y is PRICE else AdditiveClassifier)(pairs=[("city", "$a^$")]).fit(
        frame, y
    )
    (ax := model.plot()).figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        term.name for term in model.terms_
    ]
    term = next(term for term in model.terms_ if term.name == "$a^$")
    curve, pair = model.plot(term), model.plot(("$a^$", "city"))
    assert (curve.get_xlabel(), pair.get_xlabel(), pair.get_ylabel()) == ("$a^$", "city", "$a^$")
    assert_allclose(curve.lines[0].get_ydata(), np.atleast_2d(term.values)[0, :-1])
    assert (np.diff([bar.get_width() for bar in model.plot("city").patches[:4]]) >= 0).all()
    with pytest.raises(ValueError, match="one of the model's terms_"):
        model.plot("price")


@pytest.mark.parametrize("levels", [0, 5, 100])
def test_a_sweep_of_one_term_is_its_penalised_least_squares_fit(levels):
    rng = np.random.default_rng(levels)
    x, weights = rng.uniform(size=900), rng.lognormal(size=900)
    y, cells = np.sin(6 * x) + rng.normal(size=900), (x * levels).astype(int)
    knots = np.linspace(0, 1, 11)
    axis = Levels(0, levels, np.arange(levels + 1)) if levels else Curve.of(0, knots, False)
    hats = np.column_stack([np.interp(x, knots, line) for line in np.eye(11)])
    X, places = (np.eye(levels)[cells], cells) if levels else (hats, (x * 10).astype(int))
    far = np.zeros(900) if levels else x * 10 - places
    slots = Slots(places[None].astype(np.int32), np.column_stack([1 - far, far])[None])
    output, term = (
        Backfit(Normal(), y, weights, None, 0.0),
        TermFit(TermRows.of((axis,), slots, None)),
    )
    output.sweep([term], Stopping(1, 0), 0)
    basis = term.block.components.some_of_basis(np.flatnonzero(term.weights))
    Z, penalties = X @ basis, np.diag(1 / term.variances[term.weights != 0])
    centred = Z - np.average(Z, 0, weights)
    held = Z if levels > 64 else centred  # So many levels are solved as if they left the mean.
    sides = centred.T @ (weights * y)
    expected = centred @ np.linalg.solve(held.T * weights @ held + penalties, sides)
    assert_allclose(output.scores, np.average(y, 0, weights) + expected, atol=1e-8)


def test_a_pair_counts_half_for_each_of_its_columns():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = AdditiveRegressor(pairs=[(0, 1)]).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    own = {term.columns: term.importance for term in model.terms_}
    half = own["x0", "x1"] / 2
    totals = np.array([own["x0",] + half, own["x1",] + half, own["x2",]])
    assert_allclose(model.feature_importances_, totals / totals.sum())
