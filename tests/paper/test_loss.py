"""Values worked out from equations 4 to 7, on a 5×5 map with R = 1: five cells inside, and twenty outside."""

from math import exp, log

import pytest
import torch

from spikemot_snn.training.losses import EPSILON, balanced_loss


def sigma(v):
    return 1 / (1 + exp(-v))


def loss_of(peak, centre, present=True, **options):
    """Every score is -1, but 2 at `peak`. Places are (x, y) from the middle. Returns the loss and its gradient."""
    scores = torch.full((1, 5, 5), -1.0)
    scores[0, peak[1] + 2, peak[0] + 2] = 2
    loss = balanced_loss(scores.requires_grad_(), torch.tensor([centre]), torch.tensor([present]), 1, **options)
    return loss.item(), torch.autograd.grad(loss, scores)[0][0]


def test_a_negative_pair_is_equation_6():
    expected = -0.5 / 25 * (24 * log(1 - sigma(-1)) + log(1 - sigma(2)))
    assert loss_of((1, 0), (0, 0), present=False)[0] == pytest.approx(expected)


def test_a_peak_on_the_target_counts_the_cells_within_r_only():
    assert loss_of((1, 0), (1, 0))[0] == pytest.approx(-0.5 / 5 * (log(sigma(2)) + 4 * log(sigma(-1))))


def test_a_peak_one_cell_off_pays_for_the_targets_cells_that_it_misses():
    # Two cells are near both; three are near the peak alone, and three near the target alone.
    shared = -0.5 / 5 * (log(sigma(2)) + log(sigma(-1)))
    expected = shared - 3 * 0.5 / 20 * log(1 - sigma(-1)) - 3 * 0.5 / 5 * log(EPSILON)
    assert loss_of((0, 1), (0, 0))[0] == pytest.approx(expected)


def test_a_wrong_peak_is_pushed_down_and_the_target_gets_no_gradient():
    loss, gradient = loss_of((2, -2), (-1, 1))
    assert loss == pytest.approx(-0.5 * log(EPSILON) - 0.5 / 20 * (log(1 - sigma(2)) + 2 * log(1 - sigma(-1))))
    assert gradient.nonzero().tolist() == [[0, 3], [0, 4], [1, 4]]
    assert gradient[0, 4] == pytest.approx(0.5 / 20 * sigma(2))


def test_without_the_window_every_cell_counts_and_both_sides_weigh_a_half():
    expected = -0.5 * log(sigma(-1)) - 0.5 / 20 * (log(1 - sigma(2)) + 19 * log(1 - sigma(-1)))
    assert loss_of((2, -2), (-1, 1), windowed=False)[0] == pytest.approx(expected)


def test_a_target_between_cells_and_extreme_scores_give_a_finite_loss():
    scores = torch.tensor([1e4, -1e4]).view(2, 1, 1).expand(2, 5, 5)
    losses = balanced_loss(scores, torch.tensor([[0.5, 0.5]] * 2), torch.tensor([True, True]), 1, windowed=False)
    assert losses.tolist() == pytest.approx([0.5e4, 0.5e4])
