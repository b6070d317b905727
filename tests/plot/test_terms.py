"""An additive model's pictures show the rows, in words that a manager reads."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastml
from fastml import AdditiveClassifier, AdditiveRegressor

pytestmark = pytest.mark.usefixtures("pyplot")
RNG = np.random.default_rng(0)


def drawn(x, y):
    (ax := AdditiveRegressor().fit({"x": x}, y).plot("x")).figure.savefig(io.BytesIO())
    return ax


def texts(labels):
    return [label.get_text() for label in labels]


def test_the_axis_follows_the_rows_and_marks_the_tail():
    x = np.append(RNG.uniform(0, 5, 1999), 9999)
    ax = drawn(x, np.sin(x))
    assert 4.5 < ax.get_xlim()[1] < 6 and "9999" in texts(ax.texts)[0]
    skewed = RNG.lognormal(0, 2, 2000)
    assert drawn(skewed, np.log(skewed)).get_xscale() == "log"


def test_evenly_spread_rows_give_flat_bars():
    x = np.linspace(0, 1, 10_000)
    heights = [bar.get_height() for bar in drawn(x, x + RNG.normal(size=10_000)).patches]
    assert min(heights) > 0.9 * max(heights)


@pytest.mark.parametrize("n_far", [1, 60, 200])
def test_a_far_date_is_drawn(n_far):
    days = np.datetime64("2024-01-01") + np.arange(200)
    days[:n_far] = np.datetime64("9999-12-31") - np.arange(n_far) * (n_far == 200)
    ax = drawn(days, np.arange(200))
    assert np.ptp(ax.get_xlim()) < 300 and "9999" in " ".join(
        texts([*ax.texts, *ax.get_xticklabels()])
    )


def test_ordered_levels_and_all_of_a_pairs_are_shown():
    sizes, hours = RNG.choice([*"smlx"], 3000), RNG.integers(0, 24, 3000)
    X = {
        "size": pd.Categorical(sizes, [*"smlx"], ordered=True),
        "hour": np.char.add("h", hours.astype(str)),
    }
    model = AdditiveRegressor(pairs=[("size", "hour")]).fit(X, (sizes == "m") * hours)
    assert [text[0] for text in texts(model.plot("size").get_yticklabels())] == [*"smlx"]
    assert len(model.plot(("size", "hour")).get_yticklabels()) == 24


def test_panels_share_a_scale_and_a_classifier_is_put_in_words():
    X = pd.DataFrame(RNG.normal(size=(3000, 2)), columns=["a", "b"])
    y = pd.Series(2 * X.a + X.b / 3 > RNG.logistic(size=3000), name="default").astype(int)
    model = AdditiveClassifier(shapes={"a": "up"}).fit(X, y)
    _, first, second = model.plot().figure.axes
    assert first.get_ylim() == second.get_ylim()
    assert (first.get_ylabel(), first.get_title()) == (
        "factor on the odds that default is 1",
        "never falls",
    )
    mirrored = model.plot("a", label=0)
    assert_allclose(mirrored.lines[0].get_ydata(), -first.lines[0].get_ydata())
    assert mirrored.get_title() == "never rises"
    with pytest.raises(ValueError, match="label must be one of the classes"):
        model.plot(label=2)
    (ax := fastml.explain(model, X[:1]).plot(top=1)).figure.canvas.draw()
    assert f"prediction {100 * model.predict_proba(X[:1])[0, 1]:.3g}%" in texts(
        ax.get_legend().texts
    )
    assert texts(ax.get_yticklabels())[-1] == "1 other term"
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 1 and not any(
        one.overlaps(other) for one, other in itertools.pairwise(boxes)
    )
