import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastml
from fastml import OneVsRestTreeClassifier, Ridge, RidgeCV, TreeClassifier, plot
from tests.samples import houses
from tests.tree.test_export import AWKWARD

FRAME, PRICE, GRADE = houses()
pytestmark = pytest.mark.usefixtures("pyplot")


def boxes(ax):
    ax.figure.canvas.draw()
    return [text for text in ax.texts if text.get_bbox_patch()]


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
    (root,) = boxes(plot.tree(model, max_depth=0))
    assert f"{model.get_n_leaves()} leaves hidden" in root.get_text()
    assert len(boxes(plot.tree(model, max_depth=None))) == len(model.tree_)


@pytest.mark.parametrize("name", [*AWKWARD[:2], r"$\nonsense{$"])
def test_names_are_drawn_literally(pyplot, name):
    X, y = {name: [0, 1] * 3}, [name, "other"] * 3
    report = fastml.cross_validate(TreeClassifier(), X, y, cv=2)
    for ax in plot.tree(OneVsRestTreeClassifier().fit(X, y), label=name), report.plot():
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
        (fastml.cross_validate(Ridge(), FRAME, PRICE).plot(), 600),
    ):
        assert np.sum([bar.get_height() for bar in ax.patches]) == total
