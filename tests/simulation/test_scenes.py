"""Scenes, the generator and the hard cases."""

import json

import cv2
import numpy as np
import pytest

from spikemot_snn.boxes import ltwh
from spikemot_snn.errors import InputError
from spikemot_snn.simulation.conditions import CONDITIONS, Condition
from spikemot_snn.simulation.footage import Interpolator
from spikemot_snn.simulation.generator import SceneGenerator
from spikemot_snn.simulation.motion import Motion, random_camera, shake
from spikemot_snn.simulation.scene import Actor, Backdrop, Cutout, Scene
from spikemot_snn.simulation.sensor import SensorSettings
from spikemot_snn.simulation.stills import read_stills

BLACK = Backdrop.still(np.zeros((160, 160, 3), np.uint8))


def block(position, **motion):
    cutout = Cutout(np.full((30, 20, 3), 255, np.uint8), np.full((30, 20), 255, np.uint8), 1)
    return Actor(cutout, Motion((10, 15), position, **motion))


@pytest.mark.parametrize("seed", range(8))
def test_a_box_encloses_the_pixels_of_its_object_under_any_camera(seed):
    rng = np.random.default_rng(seed)
    actor = block((80, 80), velocity=tuple(rng.normal(0, 40, 2)), angle=rng.normal(0, 0.2), growth=(0.5, 0.2))
    scene = Scene((160, 160), BLACK, random_camera(rng, (80, 80), 160, 1, True), (actor,))
    seen = cv2.boundingRect((scene.render(0.1) > 127).astype(np.uint8))
    np.testing.assert_allclose(ltwh(scene.boxes(100_000))[0], seen, atol=1.5)


def test_visibility_is_the_share_that_nothing_hides():
    scene = Scene((160, 160), BLACK, actors=(block((80, 80)), block((95, 80))))
    np.testing.assert_allclose(scene.boxes(0)["score"], [0.75, 1], atol=0.01)


def test_a_bright_object_fires_on_ahead_and_off_behind_and_nothing_while_it_stands():
    scene = Scene((160, 160), BLACK, actors=(block((80, 80), velocity=(200, 0), pause=(0.01, 1)),))
    clean = SensorSettings(latency_us=1, refractory_us=1, jitter=0, noise_hz=0, hot_pixels=0)
    moving, standing = scene.film([0, 10_000, 20_000], clean, np.random.default_rng(0))
    assert set(moving.x[moving.p == 1]) == {90, 91} and set(moving.x[moving.p == 0]) == {70, 71}
    assert len(standing) == 0


def test_shake_stays_within_its_peak():
    camera = shake(np.random.default_rng(0), 5)
    assert 4 < np.abs([camera(t)[:2, 2] for t in np.linspace(0, 5, 500)]).max() <= 5


def test_interpolation_moves_a_pattern_where_a_blend_would_double_it():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 300, (96, 140)), None, 2).clip(0, 255).astype("u1")
    views = [np.ascontiguousarray(noise[:, shift : shift + 128]) for shift in (0, 6, 3)]
    error = np.abs(Interpolator(views.__getitem__)(0.5).astype(int) - views[2])[10:-10, 10:-10].mean()
    assert error < 0.1 * np.abs(np.mean(views[:2], 0) - views[2]).mean()


def test_the_generator_repeats_with_its_seed_and_labels_what_it_shows(tmp_path):
    photograph = np.zeros((200, 200, 3), np.uint8)
    photograph[40:160, 80:120] = (0, 0, 255)
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/a.png"), photograph)
    note = {"image_id": 1, "category_id": 5, "bbox": [80, 40, 40, 120]}
    note["segmentation"] = [[80, 40, 119, 40, 119, 159, 80, 159]]
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 5, "name": "person"}]}
    (tmp_path / "instances.json").write_text(json.dumps(coco | {"annotations": [note]}))
    generator, reds = SceneGenerator(*read_stills(tmp_path)), []
    for seed in range(12):
        scene, again = (generator(np.random.default_rng(seed), 128, 1, 0.2) for _ in range(2))
        image, rows = scene.render(0.05, colour=True), scene.boxes(50_000)
        assert np.array_equal(image, again.render(0.05, colour=True))
        assert set(rows["class"]) <= {1}
        boxes = ltwh(rows[rows["score"] > 0.95])
        middles = (boxes[:, :2] + boxes[:, 2:] * (0.5, 0.3)).astype(int)
        reds += [image[y, x, 2] > image[y, x, 0] + 30 for x, y in middles if 0 <= x < 128 and 0 <= y < 128]
    assert len(reds) > 5 and np.mean(reds) > 0.8


def test_the_published_hard_cases_stay_as_they_were_scored():
    assert list(CONDITIONS.values()) == [
        Condition(),
        Condition(darkness=1),
        Condition(scale=0.25),
        Condition(cover=0.3),
    ]
    dark = CONDITIONS["low-light"].sensor(SensorSettings())
    assert (dark.latency_us, dark.noise_hz, dark.dark, dark.threshold) == (10_000, 5.1, 25, 0.2)
    assert Condition().sensor(SensorSettings()) == SensorSettings()


def test_a_dark_frame_has_the_noise_of_eight_electrons():
    frame = Condition(darkness=1).photograph(np.full((200, 200, 3), 255, np.uint8), [], np.random.default_rng(0))
    light = (frame / 255) ** 2.2
    assert light.mean() == pytest.approx(0.25, rel=0.02)
    assert light.std() / light.mean() == pytest.approx(np.sqrt(8 + 2.5**2) / 8, rel=0.04)


def test_a_long_exposure_smears_what_moves():
    now, before = np.zeros((200, 200, 3), np.uint8), np.zeros((200, 200), np.uint8)
    now[:, :100], before[:, 100:] = 200, 200
    frame = Condition(darkness=0.1).photograph(now, [before], np.random.default_rng(0))
    assert frame[:, :100].mean() == pytest.approx(frame[:, 100:].mean(), abs=0.2)


@pytest.mark.parametrize("cover", [0.1, 0.3, 0.6])
def test_obstacles_hide_their_share_of_the_picture(cover):
    white = Backdrop.still(np.full((300, 300, 3), 255, np.uint8))
    scene = Condition(cover=cover).obstruct(
        Scene((160, 120), white, Motion((150, 150), (80, 60))), np.random.default_rng(0)
    )
    assert (scene.render(0) < 255).mean() == pytest.approx(cover, abs=0.03)
    assert len(scene.boxes(0)) == 0


@pytest.mark.parametrize("bad", [{"darkness": -1}, {"scale": 0}, {"cover": 1}])
def test_impossible_conditions_are_refused(bad):
    with pytest.raises(InputError):
        Condition(**bad)
