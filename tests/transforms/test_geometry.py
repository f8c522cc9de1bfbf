# ruff: noqa: NPY002

import numpy as np
import pytest
import torch

from spikemot_snn import InputError
from spikemot_snn.boxes import ltwh, make_boxes
from spikemot_snn.transforms import (
    Compose,
    Crop,
    DropHotPixels,
    FlipLR,
    FlipUD,
    RandomCrop,
    Rectify,
    ScaleTime,
    ToEventVoxel,
    ToSearchVoxels,
    ToTemplateVoxels,
    crop_voxels,
)

from ..datasets import builders

SIZE = (64, 48, 2)


def filled(left, top, width, height, t=100):
    """An event at every pixel of a box, and the box."""
    pixels = [(t, x, y, 1) for x in range(left, left + width) for y in range(top, top + height)]
    return np.array(pixels, builders.EVENT), make_boxes(t, 1, [left, top, width, height])


@pytest.mark.parametrize("seed", range(20))
def test_a_box_still_frames_its_events_after_any_chain_and_the_input_is_unchanged(seed):
    np.random.seed(seed)
    events, boxes = filled(*np.random.randint(1, 24, 4))
    events.flags.writeable = boxes.flags.writeable = False
    chain = Compose([FlipLR(SIZE), FlipUD(SIZE), ScaleTime((0.5, 2.0)), RandomCrop(SIZE, (40, 60), min_visible=0)])
    moved, box = chain(events, boxes)
    assert len(box) == min(len(moved), 1)
    if len(moved):
        x, y = moved["x"], moved["y"]
        assert ltwh(box).tolist() == [[x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]]
        assert set(moved["t"]) == set(box["t"]) and 50 <= box["t"][0] <= 200 and x.max() < 40


def test_each_step_moves_an_event_where_it_should():
    events, _ = filled(3, 1, 1, 1)
    steps = [FlipLR(SIZE, 1), FlipUD(SIZE, 1), FlipLR(SIZE, 0), Crop(-10, 1, 20, 20), ScaleTime(0.5, origin=200)]
    moved = [step(events)[["x", "y", "t"]].item() for step in steps]
    assert moved == [(60, 1, 100), (3, 46, 100), (3, 1, 100), (13, 0, 100), (3, 1, 150)]


def test_a_crop_drops_a_box_that_is_barely_left():
    events, boxes = filled(0, 0, 20, 10)
    assert [len(Crop(left, 0, 30, 30)(events, boxes)[1]) for left in (17, 19)] == [1, 0]


def test_rectified_events_move_by_the_map_and_those_that_leave_are_dropped(tmp_path):
    builders.write_rectify_map(tmp_path / "map.h5", SIZE[:2], shift=4.6)
    moved = Rectify(tmp_path / "map.h5")(filled(57, 7, 4, 1)[0])
    assert moved[["x", "y"]].tolist() == [(62, 7), (63, 7)]


def test_hot_pixels_go_even_in_pairs_and_a_busy_thin_edge_stays():
    edge, hot = np.tile(filled(5, 0, 1, 48)[0], 30), np.tile(filled(30, 9, 2, 1)[0], 100)
    kept = DropHotPixels(SIZE)(np.concatenate([edge, hot]))
    assert set(kept["x"]) == {5} and (np.bincount(kept["y"])[1:-1] == 30).all()


def test_patches_equal_torchs_nearest_enlarging_and_max_pooling():
    voxel = (np.random.default_rng(0).random((3, 2, 48, 64)) < 0.1).astype(np.uint8)
    padded = torch.nn.functional.pad(torch.from_numpy(voxel).float(), (8, 8, 8, 8))
    small, large = crop_voxels(voxel, [[-3, 42, 7, 9], [-8, -4, 48, 48]], 16)
    assert np.array_equal(small, torch.nn.functional.interpolate(padded[..., 50:59, 5:12], 16, mode="nearest-exact"))
    assert np.array_equal(large, torch.nn.functional.max_pool2d(padded[..., 4:52, :48], 3))
    assert not crop_voxels(voxel, [[100, 0, 9, 9], [0, -50, 9, 9]], 4).any()


@pytest.mark.parametrize(("step", "side"), [(ToTemplateVoxels(), 127), (ToSearchVoxels(), 255)])
def test_template_and_search_voxels_centre_the_object_at_one_magnification(step, side):
    patches, _ = Compose([ToEventVoxel(SIZE), step])(*filled(20, 10, 10, 10))
    assert patches.shape == (1, 1, 2, side, side)
    for pixels in patches[0, 0, 1].nonzero():
        assert pixels.mean() == pytest.approx((side - 1) / 2, abs=0.6) and np.ptp(pixels) + 1 in (63, 64)


@pytest.mark.parametrize("size", [None, 128, "64x48"])
def test_what_is_no_sensor_size_is_refused_by_name(size):
    with pytest.raises(InputError, match="a sensor size is"):
        ToEventVoxel(size, 1000)(filled(1, 1, 2, 2)[0])
