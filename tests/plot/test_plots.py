import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.model_selection import KFold

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier, plot
from tests.samples import houses
from tests.tree.test_export import AWKWARD

FRAME, PRICE, GRADE = houses()
pytestmark = pytest.mark.usefixtures("pyplot")


def boxes(ax):
    ax.figure.canvas.draw()
    return [text for text in ax.texts if text.get_bbox_patch()]


def nodes(ax):
    return [text for text in boxes(ax) if "\n" in text.get_text()]


@pytest.mark.parametrize("size", [None, (5, 3), (20, 4)])
@pytest.mark.parametrize(
    ("draw", "kind"), [(plot.tree, TreeClassifier), (plot.trees, OneVsRestTreeClassifier)]
)
def test_boxes_do_not_overlap(pyplot, size, draw, kind):
    ax = draw(kind().fit(FRAME, GRADE), ax=size and pyplot.subplots(figsize=size)[1])
    extents = [text.get_bbox_patch().get_window_extent() for text in boxes(ax)]
    assert len(extents) > 15
    assert not any(one.overlaps(other) for one, other in itertools.combinations(extents, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in extents for corner in box.corners())


def test_the_depth_limit_says_what_it_hides():
    model = TreeClassifier().fit(FRAME, GRADE)
    (root,) = nodes(plot.tree(model, max_depth=0))
    assert f"{model.get_n_leaves()} leaves hidden" in root.get_text()
    assert len(nodes(plot.tree(model, max_depth=None))) == len(model.tree_)


@pytest.mark.parametrize("name", [*AWKWARD[:2], r"$\nonsense{$"])
def test_names_are_drawn_literally(pyplot, name):
    X, y = {name: [0, 1] * 3}, [name, "other"] * 3
    report = fastml.cross_validate(TreeClassifier(), X, y, cv=2)
    forest = fastml.ForestClassifier(30).fit(X, y)
    for ax in (
        plot.tree(OneVsRestTreeClassifier().fit(X, y), label=name),
        plot.tree(forest.trees_[0]),
        report.plot(),
        forest.plot(),
        fastml.explain(forest, X).plot(),
        fastml.explain(forest, X).plot(row=0),
        *(
            report.plot(kind=kind, label=name)
            for kind in ("roc", "precision_recall", "calibration", "cost")
        ),
    ):
        with pyplot.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.StringIO(), format="svg")
        assert (
            name.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") in svg.getvalue()
        )


def test_results_draw_their_own_numbers(pyplot):
    curve = fastml.pruning_curve(TreeClassifier(), FRAME, GRADE)
    search = fastml.tune_beta(OneVsRestTreeClassifier(), FRAME, GRADE, per_class=True, outer_cv=2)
    ridge = RidgeCV([0, 0.1, 1]).fit(FRAME[["area"]], PRICE)
    for result, values in (curve, curve.cv_error), (search, search.scores), (ridge, ridge.cv_rmse_):
        ax = pyplot.subplots()[1]
        assert result.plot(ax=ax) is ax
        assert_array_equal(ax.lines[0].get_ydata(), values)
        ax.figure.canvas.draw()
    assert curve.plot().lines[-1].get_xdata() == curve.best_estimator().get_n_leaves()
    report = fastml.cross_validate(TreeClassifier(), FRAME, GRADE)
    assert [
        int(text.get_text()) for text in report.plot().texts
    ] == report.confusion_matrix.ravel().tolist()


def test_histograms_hold_every_row():
    for ax, total in (
        (plot.histogram(PRICE), 300),
        (plot.predictions(PRICE, PRICE + 1), 600),
    ):
        assert np.sum([bar.get_height() for bar in ax.patches]) == total


def test_a_tree_of_a_dozen_leaves_is_drawn_whole_with_every_edge_and_a_legend():
    X, y = np.eye(22), np.arange(22) % 2
    texts = [text.get_text() for text in plot.tree(TreeClassifier().fit(X, y)).texts]
    assert [texts.count("yes"), texts.count("no"), "".join(texts).count("leaf ")] == [11, 11, 12]
    assert texts[-4:] == ["share of 1", "0.0%", "50.0%", "100.0%"]


def test_boxes_are_coloured_by_rate_where_no_class_wins():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.isin(np.arange(200), range(98, 118))
    _, high, low = (
        box.get_bbox_patch().get_facecolor() for box in nodes(plot.tree(TreeClassifier().fit(X, y)))
    )
    assert low == (1, 1, 1, 1)
    assert high[2] < 0.4


def test_curves_of_a_report_equal_scikit_learns():
    y, weights = PRICE + 60 * np.sin(1e3 * PRICE) > 170, np.arange(300) % 3 + 1.0
    model = fastml.LogisticRegression(costs={True: 5})
    report = fastml.cross_validate(model, FRAME, y, sample_weight=weights)
    shares, options = report.probabilities[:, 1], {"sample_weight": weights}
    expected = metrics.roc_curve(y, shares, drop_intermediate=False, **options)[:2]
    assert_allclose(report.plot(kind="roc").lines[1].get_data(), expected)
    precision, recall, _ = metrics.precision_recall_curve(y, shares, **options)
    assert_allclose(
        report.plot(kind="precision_recall").lines[0].get_xydata()[1:].T,
        [recall[-2::-1], precision[-2::-1]],
    )
    curve, _, chosen = report.plot(kind="cost").lines
    for limit, cost in curve.get_xydata():
        assert cost == pytest.approx(
            np.average(np.where(y, 5 * (shares < limit), shares >= limit), weights=weights)
        )
    assert chosen.get_xydata()[0] == pytest.approx([1 / 6, report.cost])
    plain = fastml.cross_validate(model, FRAME, y)
    expected = calibration_curve(y, plain.probabilities[:, 1], n_bins=10, strategy="quantile")[::-1]
    assert_allclose(plain.plot(kind="calibration").lines[1].get_data(), expected)


def test_a_regression_report_pairs_each_prediction_with_its_target():
    report = fastml.cross_validate(Ridge(), FRAME, PRICE, cv=KFold(3))
    assert_allclose(report.plot().collections[0].get_offsets().T, [PRICE, report.predictions])
    assert_allclose(
        report.plot(kind="residuals").collections[0].get_offsets()[:, 1], PRICE - report.predictions
    )


def test_forests_and_explanations_draw_their_own_numbers():
    forest = fastml.ForestRegressor(20).fit(FRAME, PRICE)
    assert [bar.get_width() for bar in forest.plot().patches] == sorted(forest.oob_importances_)[
        ::-1
    ]
    assert_array_equal(plot.oob_curve(forest).lines[0].get_ydata(), forest.oob_errors_)
    reasons = fastml.explain(forest, FRAME)
    assert_array_equal(reasons.plot().collections[0].get_offsets()[:, 0], reasons.values[:, 0])
    bars = reasons.plot(row=7, top=3).patches
    assert bars[-1].get_x() == pytest.approx(reasons.base)
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(forest.predict(FRAME)[7])
