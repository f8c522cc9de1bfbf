import numpy as np
import pytest
import torch

from spikemot_snn.datasets import find_sequences
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.training.pairs import BACKGROUND, OTHER_CLASS, POSITIVE, SAME_CLASS, sample_pairs
from spikemot_snn.training.voxel_pairs import RecordedPairs

from .scenes import PERIOD_US, write_squares

SECTION_3_4 = [0.5, 0.25, 0.125, 0.125]


def shares(kinds):
    return (np.bincount(kinds, minlength=4) / len(kinds)).tolist()


def draw(folder, *classes, count=1500):
    centres = [write_squares(folder / str(seed), seed, kinds, slices=12) for seed, kinds in enumerate(classes)]
    source, rng = RecordedPairs(find_sequences(folder), PaperSettings(duration=3)), np.random.default_rng(0)
    return source, [source.draw(rng) for _ in range(count)], centres


def test_pairs_from_recordings_are_what_their_kind_says_in_the_papers_shares(tmp_path):
    classes = (0, 0, 1), (0, 1)
    _, pairs, centres = draw(tmp_path, *classes)

    def offsets(patch):
        """Of each object from the patch's middle, in cells of a score map."""
        places = centres[patch.sequence][patch.t_us // PERIOD_US - 1]
        return (places - patch.region[:2] - patch.region[2:] / 2) * 255 / patch.region[2] / 8

    assert shares([pair.kind for pair in pairs]) == pytest.approx(SECTION_3_4, abs=0.03)
    for kind, template, search, centre in pairs:
        own, nearest = (np.abs(offsets(patch)).max(1).argmin() for patch in (template, search))
        if kind == POSITIVE:
            assert search.sequence == template.sequence and search.t_us != template.t_us
            assert centre == pytest.approx(offsets(search)[own]) and np.abs(centre).max() <= 4
        elif search.sequence == template.sequence:
            assert np.abs(offsets(search)[own]).max() > 8
        if kind in (SAME_CLASS, OTHER_CLASS):
            assert (classes[template.sequence][own] == classes[search.sequence][nearest]) == (kind == SAME_CLASS)


def test_with_one_object_a_sequence_rivals_come_from_the_others(tmp_path):
    _, pairs, _ = draw(tmp_path, (0,), (0,), count=600)
    assert shares([pair.kind for pair in pairs]) == pytest.approx([0.5, 0.375, 0, 0.125], abs=0.05)
    assert all((pair.search.sequence != pair.template.sequence) == (pair.kind == SAME_CLASS) for pair in pairs)


def test_a_voxel_is_binary_and_its_object_lies_where_the_pair_says(tmp_path):
    source, pairs, _ = draw(tmp_path, (0,), count=20)
    assert {pair.kind for pair in pairs} == {POSITIVE, BACKGROUND}
    pair = next(pair for pair in pairs if pair.kind == POSITIVE and np.abs(pair.centre).min() > 2)
    search = source.voxel(pair.search, 255)
    assert search.shape == (3, 2, 255, 255) and np.unique(search).tolist() == [0, 1]
    x, y = np.rint(127 + 8 * pair.centre).astype(int)  # the square is 24 of a template's 48 pixels: 63 of 127
    assert search[-1, :, y - 30 : y + 30, x - 30 : x + 30].mean() > 3 * search[-1].mean()


def test_a_time_without_labels_does_not_teach_that_the_object_is_gone():
    visibility = torch.tensor([[[1.0], [1.0], [0.0]]])
    pairs = sample_pairs(torch.full((1, 3, 1, 4), 20.0), visibility, torch.zeros(1, 1), 50, 176)
    assert pairs.usable.equal(pairs.search_time != 2) and not pairs.usable.all()


def test_pairs_from_clips_come_in_the_papers_shares_too():
    torch.manual_seed(0)
    boxes = torch.tensor([[x, 50.0, 20, 20] for x in (0, 1000, 2000, 3000)]).expand(1, 3, 4, 4)
    pairs = sample_pairs(boxes, torch.ones(1, 3, 4), torch.tensor([[0, 0, 1, 1]]), 8000, 176)
    assert shares(pairs.kind[0]) == pytest.approx(SECTION_3_4, abs=0.015)
    own, sought = ((each[..., 0] / 1000).round() for each in (pairs.template, pairs.search))
    kinds = torch.where(own == sought, POSITIVE, torch.where(own // 2 == sought // 2, SAME_CLASS, OTHER_CLASS))
    assert (kinds == pairs.kind)[pairs.kind != BACKGROUND].all() and (pairs.search_time != pairs.template_time).all()
