import multiprocessing
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tonic
import torch

from spikemot_snn import datasets
from spikemot_snn.boxes import ltwh
from spikemot_snn.transforms import Compose, DropHotPixels, FlipLR, ToEventVoxel

from . import builders

SIZE = datasets.DSECMOT.sensor_size
TO_VOXEL = ToEventVoxel(SIZE, 10_000, 0, 50_000)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    builders.dsec_mot(folder / "DSECMOT", frames=3)
    return folder


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("DSECMOT", builders.dsec_mot),
        ("DSECDetection", builders.dsec_detection),
        ("FE108", builders.fe108),
        ("FE240hz", builders.fe240hz),
        ("Gen1", builders.gen1),
        ("OneMpx", builders.one_mpx),
        ("ETraM", builders.etram),
        ("RGBEventMOT", builders.rgb_event),
        ("EventFolder", builders.plain),
    ],
)
def test_a_sample_is_the_window_before_a_labelled_time(tmp_path, name, build):
    made = list(build(tmp_path / "a/b").values())[1]
    dataset = getattr(datasets, name)(tmp_path / "a/b", "test", window_us=30_000)
    assert isinstance(dataset, tonic.Dataset) and dataset.sensor_size == (*made.size, 2)
    samples = {dataset.locate(index)[1]: sample for index, sample in enumerate(dataset)}
    for time, sides in zip(made.times.tolist(), made.boxes, strict=True):
        (events, boxes), t = samples[time], made.events["t"] - (time - 30_000)
        expected = made.events[(t >= 0) & (t < 30_000)]
        expected["t"] -= time - 30_000
        assert len(events) and events[["t", "x", "y", "p"]].tolist() == expected.tolist()
        assert np.array_equal(ltwh(boxes), sides) and set(boxes["t"]) == {30_000}


def test_our_counts_equal_tonics_frames_inside_its_compose(root):
    events, _ = datasets.DSECMOT(root)[0]
    ours = ToEventVoxel(SIZE, 10_000, 0, 50_000, binary=False)
    theirs = tonic.transforms.ToFrame(SIZE, time_window=10_000, start_time=0, end_time=50_000)
    first = [tonic.transforms.RandomFlipPolarity(1), DropHotPixels(SIZE), FlipLR(SIZE, 1)]
    voxels = [tonic.transforms.Compose([*first, last])(events) for last in (ours, theirs)]
    assert np.array_equal(*voxels) and voxels[0].sum() == 200


def test_a_window_without_events_keeps_its_shape_even_in_tonics_compose(root):
    voxel, boxes = datasets.DSECMOT(root, window_us=1, transform=tonic.transforms.Compose([TO_VOXEL]))[0]
    assert voxel.shape == (5, 2, 480, 640) and not voxel.any() and len(boxes) == 2


def test_a_disk_cache_returns_the_same_voxels_and_boxes(root, tmp_path):
    dataset = datasets.DSECMOT(root, "test", transforms=Compose([FlipLR(SIZE, 1), TO_VOXEL]))
    cached = tonic.DiskCachedDataset(dataset, str(tmp_path))
    for _ in range(2):
        assert all(np.array_equal(*pair) for pair in zip(cached[1], dataset[1], strict=True))
    assert list(tmp_path.iterdir())


def test_a_sliced_data_set_gives_the_parts_of_the_whole_voxel(root):
    dataset = datasets.DSECMOT(root, "test")
    sliced = tonic.SlicedDataset(dataset, tonic.slicers.SliceByEventCount(100), transform=TO_VOXEL)
    assert len(sliced) == 6 and np.array_equal(sliced[0][0] | sliced[1][0], TO_VOXEL(dataset[0][0]))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_read_compressed_files_and_give_the_same_batches(root, start):
    dataset = datasets.DSECMOT(root, "test", transform=TO_VOXEL)
    expected = np.stack([voxel for voxel, _ in dataset], axis=1)
    options = {"num_workers": 1, "multiprocessing_context": start, "collate_fn": datasets.collate}
    ((voxels, boxes),) = torch.utils.data.DataLoader(dataset, 3, **options)
    assert np.array_equal(voxels, expected) and [rows["left"][0] for rows in boxes] == [20, 22, 24]


def test_the_example_trains_an_srm_layer_on_a_tonic_data_set(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tonic_to_srm.py", "--workers", "0"])
    losses = runpy.run_path(str(Path(__file__).parents[2] / "examples/tonic_to_srm.py"))["main"]()
    assert losses[-1] < 0.7 * losses[0]
