"""Other libraries at their best settings. Each is imported when it first runs.

A tree's trainer returns a function from rows to 0/1 predictions.
"""

import functools

import numpy as np


def _xgboost(matrix, depth):
    import xgboost

    options = {"max_depth": depth, "eta": 1, "lambda": 0, "min_child_weight": 0, "max_bin": 2}
    booster = xgboost.train(options | {"base_score": 0.5}, matrix, 1)
    return lambda X: booster.inplace_predict(X) > 0.5


def _xgboost_matrix(X, y):
    import xgboost

    sample = xgboost.QuantileDMatrix(X[:10_000], max_bin=2)  # Spares it a sketch of all rows.
    return xgboost.QuantileDMatrix(X, y, max_bin=2, ref=sample)


def _lightgbm(X, y, depth):
    import lightgbm

    options = {
        "max_depth": depth,
        "num_leaves": 2**depth,
        "learning_rate": 1,
        "min_data_in_leaf": 1,
    }
    options |= {
        "max_bin": 3,
        "bin_construct_sample_cnt": 10_000,
        "force_row_wise": True,
        "verbose": -1,
    }
    booster = lightgbm.train(options, lightgbm.Dataset(X, y), 1)
    return lambda X: booster.predict(X) > 0.5


def _ydf(X, y, depth):
    import ydf

    def columns(X):
        return {f"x{at}": column.view(bool) for at, column in enumerate(X.T)}

    learner = ydf.CartLearner("y", max_depth=depth + 1, min_examples=1, validation_ratio=0.0)
    model = learner.train(columns(X) | {"y": y.view(bool)}, verbose=0)
    return lambda X: model.predict(columns(X)) > 0.5


def _onedal(X, y, depth):
    from sklearnex.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        1, max_depth=depth, max_features=None, bootstrap=False, max_bins=2
    )
    return forest.fit(X.astype(np.float32), y).predict


def single_trees(X, y, depth):
    return {
        "LightGBM": lambda: _lightgbm(X, y, depth),
        "XGBoost": lambda: _xgboost(_xgboost_matrix(X, y), depth),
        "YDF": lambda: _ydf(X, y, depth),
        "oneDAL": lambda: _onedal(X, y, depth),
    }


def prebuilt_xgboost(X, y, depth):
    """The peer, and the step that builds its matrix beforehand."""
    matrix = functools.cache(lambda: _xgboost_matrix(X, y))
    return {"XGBoost, prebuilt matrix": lambda: _xgboost(matrix(), depth)}, matrix


def onedal_ridge(X, y):
    from sklearnex.linear_model import Ridge

    return Ridge().fit(X, y).coef_


def onedal_incremental(batches):
    from sklearnex.linear_model import IncrementalRidge

    model = IncrementalRidge(copy_X=False)
    for X, y in batches:
        model.partial_fit(X, y)
    return model.coef_


def normal_equations(X, y):
    """No intercept and no validation."""
    return np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ y)


def glum_ridge(X, y):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(alpha=1 / len(y), l1_ratio=0, solver="irls-ls").fit(X, y)


def binned_trees(X, y, depth, n_bins, classes=False):
    """One tree of each histogram library, as a function from rows to predictions.

    oneDAL has no categories, so it runs only on an array.
    """

    def xgboost_tree():
        import xgboost

        options = {"max_depth": depth, "eta": 1, "lambda": 0, "max_bin": n_bins}
        how = {"max_bin": n_bins, "enable_categorical": True}
        sample = xgboost.QuantileDMatrix(X[:20_000], **how)  # Spares it a sketch of all rows.
        matrix = xgboost.QuantileDMatrix(X, y, ref=sample, **how)
        return xgboost.train(options | {"max_cat_threshold": 512}, matrix, 1).inplace_predict

    def lightgbm_tree():
        import lightgbm

        options = {"max_depth": depth, "num_leaves": 2**depth, "learning_rate": 1, "verbose": -1}
        options |= {"max_bin": n_bins, "bin_construct_sample_cnt": 20_000, "force_row_wise": True}
        options |= {"min_data_in_leaf": 1, "max_cat_threshold": 512}
        return lightgbm.train(options, lightgbm.Dataset(X, y), 1).predict

    def onedal_tree():
        from sklearnex import ensemble

        kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
        forest = kind(1, max_depth=depth, max_features=None, bootstrap=False, max_bins=n_bins)
        return forest.fit(X, y).predict

    trainers = {"LightGBM": lightgbm_tree, "XGBoost": xgboost_tree}
    return trainers | ({"oneDAL": onedal_tree} if isinstance(X, np.ndarray) else {})


def forests(X, y, n_columns, leaf, classes):
    """100 trees of each library on every core, as a function from rows to predictions."""
    name = "RandomForestClassifier" if classes else "RandomForestRegressor"
    options = {"max_features": n_columns, "min_samples_leaf": leaf, "n_jobs": -1, "random_state": 0}

    def scikit_learn():
        from sklearn import ensemble

        return getattr(ensemble, name)(**options).fit(X, y).predict

    def onedal():
        from sklearnex import ensemble

        return getattr(ensemble, name)(**options).fit(X.astype(np.float32), y).predict

    def yggdrasil():
        import ydf

        def columns(X):
            flags = X.dtype == np.uint8
            return {f"x{at}": cells.view(bool) if flags else cells for at, cells in enumerate(X.T)}

        learner = ydf.RandomForestLearner(
            "y",
            task=ydf.Task.CLASSIFICATION if classes else ydf.Task.REGRESSION,
            num_trees=100,
            max_depth=-1,
            min_examples=leaf,
            num_candidate_attributes=n_columns,
            compute_oob_performances=False,
            discretize_numerical_columns=True,
        )
        model = learner.train(columns(X) | {"y": y}, verbose=0)
        if classes:
            return lambda X: model.predict_class(columns(X)).astype(y.dtype)
        return lambda X: model.predict(columns(X))

    return {"scikit-learn": scikit_learn, "oneDAL": onedal, "YDF": yggdrasil}
