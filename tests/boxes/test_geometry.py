import itertools

import numpy as np
import pytest
from scipy.spatial.distance import directed_hausdorff
from trackeval.datasets import MotChallenge2DBox

from spikemot_snn.boxes import assign, hausdorff, iou


def random_boxes(seed, count):
    rng = np.random.default_rng(seed)
    return np.hstack([rng.integers(-10, 20, (count, 2)), rng.integers(0, 16, (count, 2))])


def test_iou_equals_trackevals():
    a, b = random_boxes(0, 60), random_boxes(1, 45)
    expected = MotChallenge2DBox._calculate_box_ious(a.astype(float), b.astype(float))
    np.testing.assert_allclose(iou(a, b), expected, atol=1e-12)


def test_hausdorff_equals_scipys_on_the_boxes_points():
    def points(left, top, width, height):
        return np.mgrid[left : left + width + 1, top : top + height + 1].reshape(2, -1).T

    a, b = random_boxes(2, 12), random_boxes(3, 9)
    for (i, j), distance in np.ndenumerate(hausdorff(a, b)):
        p, q = points(*a[i]), points(*b[j])
        assert distance == pytest.approx(max(directed_hausdorff(p, q)[0], directed_hausdorff(q, p)[0]))


@pytest.mark.parametrize("measure", [iou, hausdorff])
def test_one_box_and_none_keep_their_axes_and_other_shapes_are_refused(measure):
    assert measure([], random_boxes(0, 3)).shape == (0, 3)
    assert measure([0, 0, 2, 2], np.empty((0, 4))).shape == (1, 0)
    with pytest.raises(ValueError, match="left, top, width, height"):
        measure(np.ones((4, 5)), np.ones((1, 4)))


@pytest.mark.parametrize("seed", range(30))
def test_assign_saves_as_much_as_trying_every_matching(seed):
    cost = np.random.default_rng(seed).choice([*range(10), np.inf, np.nan], (4, 5))
    rows, columns = assign(cost, 5)
    saving = np.where(cost <= 5, 5 - cost, 0)
    assert (cost[rows, columns] <= 5).all()
    assert saving[rows, columns].sum() == max(saving[range(4), p].sum() for p in itertools.permutations(range(5), 4))


def test_assign_includes_the_limit_and_copes_without_one():
    assert np.array_equal(assign([[9, 5]], 5), [[0], [1]])
    assert np.array_equal(assign([[1, 500], [2, np.inf]]), [[0, 1], [1, 0]])
    assert [len(side) for side in assign(np.empty((0, 3)), 1)] == [0, 0]
