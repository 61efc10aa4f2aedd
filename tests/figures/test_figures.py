import itertools

import numpy as np
import pytest
from cases import blobs
from matplotlib import pyplot
from reference import Textbook
from sklearn.decomposition import PCA

import handful
from handful.figures import new_axes
from handful.figures.projection import Projection


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("similarity", [handful.Exponential(0.004), "weighted-squared-cosine"])
@pytest.mark.parametrize("make_axes", [new_axes, lambda: None])
def test_every_number_is_drawn_clear_of_the_others(similarity, make_axes):
    X = handful.lab.points()
    groups, caps = handful.lab.partition(len(X))
    picks = handful.select(X, similarity=similarity, groups=groups, caps=caps)
    ax = handful.plot(X, picks, groups, make_axes())
    ax.figure.canvas.draw()
    assert sorted(int(text.get_text()) for text in ax.texts) == list(range(1, len(picks) + 1))
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for text, line in zip(ax.texts, ax.lines, strict=True):
        assert np.allclose(line.get_xydata()[1], X[picks.indices[int(text.get_text()) - 1]])
    assert ax.get_aspect() == 1
    keys = [text.get_text() for text in ax.get_legend().get_texts()]
    assert ("picks that gained nothing" in keys) == (picks.gains == 0).any()


def test_labels_stay_text_and_odd_shapes_draw():
    ax = handful.plot(blobs(9, 1), [], ["$\\bad{$", "_hidden", "c"] * 3)
    ax.figure.canvas.draw()
    assert {"$\\bad{$", "_hidden"} <= {text.get_text() for text in ax.get_legend().get_texts()}
    assert len(handful.plot(np.ones((3, 5)), [0, 1]).texts) == 2


def test_the_projection_is_the_principal_plane():
    X = blobs(300, 30)
    assert np.allclose(
        np.abs(Projection(X)(X, np.arange(300))), np.abs(PCA(2).fit_transform(X)), atol=1e-4
    )


def test_the_gain_curve():
    X = blobs(200)
    picks, book = handful.select(X, 10, given=[0]), Textbook(X, given=[0])
    ours, random = handful.plot_gains(handful.FacilityLocation(X, given=[0]), picks).lines
    assert np.allclose(ours.get_ydata(), [book.value(picks.indices[:m]) for m in range(1, 11)])
    assert (random.get_ydata() < ours.get_ydata()).all()
