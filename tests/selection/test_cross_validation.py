import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastml import (
    OneVsRestTreeClassifier,
    Ridge,
    RidgeCV,
    TreeClassifier,
    cross_validate,
    pruning_curve,
)
from tests.samples import bits, houses

FRAME, PRICE, GRADE = houses()
FRAME["noise"] = np.random.default_rng(0).normal(size=300)
FOLDS = KFold(4, shuffle=True, random_state=0)
WEIGHTS = np.random.default_rng(1).integers(0, 4, 300)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "model", [TreeClassifier(max_thresholds=5), OneVsRestTreeClassifier(class_weight="balanced")]
)
def test_classifier_folds_equal_fresh_fits(model, weights):
    report = cross_validate(model, FRAME, GRADE, cv=FOLDS, sample_weight=weights)
    predicted = cross_val_predict(model, FRAME, GRADE, cv=FOLDS, params={"sample_weight": weights})
    assert_array_equal(report.predictions, predicted)
    scored = {"y_true": GRADE, "y_pred": predicted, "sample_weight": weights}
    assert_array_equal(report.confusion_matrix, metrics.confusion_matrix(**scored))
    assert_allclose(report.mean_confusion_matrix * 4, report.confusion_matrix)
    assert report.accuracy == pytest.approx(metrics.accuracy_score(**scored))
    expected = metrics.precision_recall_fscore_support(**scored, beta=2, average=None)[:3]
    assert_allclose([report.precision, report.recall, report.f_score(alpha=4)], expected)
    assert f"{report.accuracy:.4f}" in str(report)


@pytest.mark.parametrize(
    "model", [Ridge(), Ridge(target_transform="log1p"), RidgeCV(), RidgeCV(cv=3)]
)
def test_ridge_folds_equal_fresh_fits(model):
    report = cross_validate(model, FRAME, PRICE, cv=FOLDS, sample_weight=WEIGHTS)
    predicted = cross_val_predict(model, FRAME, PRICE, cv=FOLDS, params={"sample_weight": WEIGHTS})
    assert_allclose(report.predictions, predicted, rtol=1e-9)
    pair = np.log1p([PRICE, predicted]) if model.target_transform else np.array([PRICE, predicted])
    assert report.rmse == pytest.approx(
        metrics.root_mean_squared_error(*pair, sample_weight=WEIGHTS)
    )
    assert report.r2 == pytest.approx(metrics.r2_score(*pair, sample_weight=WEIGHTS))
    each = [
        metrics.root_mean_squared_error(*pair[:, t], sample_weight=WEIGHTS[t])
        for _, t in FOLDS.split(PRICE)
    ]
    assert_allclose(report.fold_scores, each)
    assert ("log1p scale" in str(report)) == bool(model.target_transform)


@pytest.mark.parametrize(("model", "y"), [(TreeClassifier(), GRADE), (Ridge(), PRICE)])
def test_other_estimators_and_other_splits(model, y):
    assert_allclose(
        cross_validate(make_pipeline(clone(model)), FRAME, y).fold_scores,
        cross_validate(model, FRAME, y).fold_scores,
    )
    assert cross_validate(model, FRAME, y, cv=TimeSeriesSplit(3)).predictions is None


@pytest.mark.parametrize(
    ("model", "y"), [(TreeClassifier(max_thresholds=4), GRADE), (Ridge(), PRICE)]
)
def test_nothing_leaks_from_the_other_test_rows(model, y):
    test = next(FOLDS.split(FRAME))[1]
    changed, other_y = FRAME.copy(), y.copy()
    changed.loc[test[10:], ["area", "rooms", "city"]] = 1e4, 50.0, "paris"
    other_y[test] = y[test][::-1]
    before, after = (
        cross_validate(model, *xy, cv=FOLDS).predictions[test[:10]]
        for xy in [(FRAME, y), (changed, other_y)]
    )
    (assert_allclose if y is PRICE else assert_array_equal)(after, before)


@pytest.mark.parametrize("seed", range(3))
def test_a_number_gives_scikit_learns_stratified_folds(seed):
    folds = StratifiedKFold(7, shuffle=True, random_state=seed)
    report = cross_validate(TreeClassifier(), FRAME, GRADE, cv=7, random_state=seed)
    assert_array_equal(
        report.predictions, cross_val_predict(TreeClassifier(), FRAME, GRADE, cv=folds)
    )


def test_a_class_with_one_row_and_threads():
    X, y = bits(0, 6000)
    y[0] = 9
    one, two = (cross_validate(OneVsRestTreeClassifier(n_jobs=n), X, y) for n in (1, 2))
    assert_array_equal(one.predictions, two.predictions)
    assert (one.confusion_matrix.sum(), one.recall[-1], one.precision[-1]) == (6000, 0, 0)


def test_reports_are_frozen():
    report = cross_validate(TreeClassifier(), FRAME, GRADE)
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.classes = None
    with pytest.raises(ValueError, match="read-only"):
        report.confusion_matrix[0, 0] = 0


class Contrary(TreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.scale_ = 2
        return super().fit(X, y, sample_weight)

    def predict(self, X):
        return (1 - super().predict(X)) * self.scale_ // 2


class Doubling(Ridge):
    def predict(self, X):
        return 2 * super().predict(X) + 1


def test_a_subclass_is_fitted_and_asked_as_it_is():
    X, y = [[0], [1]] * 10, np.array([0, 1] * 10)
    assert cross_validate(Contrary(), X, y, cv=2).accuracy == 0
    report = cross_validate(Doubling(0, target_transform="log1p"), X, y, cv=5)
    assert (report.rmse, report.target_transform) == (pytest.approx(np.log(2)), "log1p")
    with pytest.raises(ValueError, match="does not call the fit or predict of Contrary"):
        pruning_curve(Contrary(), X, y, cv=2)


def test_a_pipeline_gets_the_weights():
    frame, price, _ = houses()
    nested = make_pipeline(FunctionTransformer(), make_pipeline(Ridge()))
    weights = np.arange(300) % 4
    piped, plain = (
        cross_validate(m, frame, price, sample_weight=weights) for m in (nested, Ridge())
    )
    assert piped.rmse == pytest.approx(plain.rmse)


@pytest.mark.filterwarnings("ignore:the best alpha")
def test_groups_stay_together_in_the_search_within_a_fold():
    rng, groups = np.random.default_rng(0), np.arange(240) // 8
    X, y = rng.normal(size=(30, 20))[groups], rng.normal(size=30)[groups]
    train, test = np.arange(200), np.arange(200, 240)
    model = RidgeCV([1e-3, 1e4], cv=3)
    expected = clone(model).fit(X[train], y[train], groups=groups[train])
    assert expected.alpha_ != clone(model).fit(X[train], y[train]).alpha_
    report = cross_validate(model, X, y, cv=[(train, test)], groups=groups)
    assert report.rmse == pytest.approx(
        np.sqrt(np.mean((expected.predict(X[test]) - y[test]) ** 2))
    )
