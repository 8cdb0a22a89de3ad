"""Preview, profile, robustness and the copied code."""

import numpy as np
import pytest
import scenes
from scipy import ndimage
from skimage import draw

from napari_ubn_spots import Cancelled, Progress, Settings, check_robustness, detect_spots
from napari_ubn_spots.image.layout import FrameIndex
from napari_ubn_spots.review.preview import Previewer
from napari_ubn_spots.review.profile import line_profile
from napari_ubn_spots.review.script import as_python
from napari_ubn_spots.review.spots import spot_box


def large_disc(rng):
    image = rng.normal(size=(720, 720))
    image[draw.disk((260, 260), 100)] += 4
    return image


@pytest.mark.parametrize(
    ("make", "kind", "box"),
    [
        (lambda rng: scenes.camera((672, 672), rng).image, "regions", np.s_[0:1, 130:290, 0:200]),
        (lambda rng: scenes.ellipsoids((32, 96, 192), 3, rng).image, "regions", np.s_[15:16, 5:90, 70:120]),
        (
            lambda rng: scenes.puncta((320, 320), 8, (1.4, 1.4), rng).image,
            "puncta",
            np.s_[0:1, 90:230, 70:200],
        ),
        (large_disc, "regions", np.s_[0:1, 240:280, 150:180]),
        (large_disc, "regions", np.s_[0:1, 245:275, 245:275]),
    ],
    ids=["camera", "volume", "puncta", "rim of a large spot", "inside a large spot"],
)
def test_a_preview_agrees_with_the_full_run(make, kind, box):
    image, settings = make(np.random.default_rng(1)), Settings(kind=kind)
    full = detect_spots(image, settings)
    wanted = full.layout.view(full.labels, FrameIndex())[box] > 0
    seen = Previewer(image, settings).preview(FrameIndex(), box).labels(settings) > 0
    assert (seen & wanted).sum() / (seen | wanted).sum() >= 0.98


def test_a_previewer_calibrates_once_and_thresholds_without_refitting(discs):
    messages, previewer, box = [], Previewer(discs.image, Settings()), np.s_[0:1, 0:40, 0:80]
    previewer.preview(FrameIndex(), box)
    preview = previewer.preview(FrameIndex(), box, Progress(lambda _, message: messages.append(message)))
    assert "Measuring the noise" not in messages
    assert len(np.unique(preview.labels(Settings()))) == 3
    assert not preview.labels(Settings(min_size=1000)).any()


def test_a_profile_holds_the_pixels_of_its_line(discs):
    profile = line_profile(discs, FrameIndex(), [[0, 20, -10], [0, 20, 129]])
    assert profile["distance"].tolist() == pytest.approx(5 + 0.5 * np.arange(130))
    assert np.array_equal(profile["data"], discs.image[20])
    assert np.array_equal(profile["upper80"], discs.upper80[20])
    bent = line_profile(discs, FrameIndex(), [[0, 0, 0], [0, 30, 40], [0, 30, 50]])
    assert bent["distance"].iloc[-1] == pytest.approx(30) and bent["median"].iloc[-1] == discs.median[30, 50]
    with pytest.raises(ValueError, match="outside"):
        line_profile(discs, FrameIndex(), [[0, -9, 0], [0, -9, 50]])


def test_the_box_of_a_long_thin_spot_holds_all_of_it(discs):
    candidates = np.zeros_like(discs.candidates)
    candidates[40, 5:125] = 1
    row = discs.candidate_table[:1].assign(y=40, x=64.5, size=120)
    box, inside = spot_box(discs.replace(candidates=candidates), row, 2)
    assert box == np.s_[38:43, 3:127] and inside.sum() == 120


def test_robustness_is_the_share_of_fits_that_find_a_spot_in_its_place():
    image = np.random.default_rng(0).normal(size=(2, 64, 96))
    image[:, 20:40, 10:30] += 8
    result = detect_spots(image, axes="TYX")
    found = check_robustness(result)
    assert found.spots["robustness"][result.kept].tolist() == [1, 1]
    assert found.counts["count"].tolist() == [2] * 5
    assert (found.counts["u"] / found.counts["u"][2]).tolist() == pytest.approx(found.counts["factor"])

    elsewhere = result.replace(candidates=np.roll(result.candidates, 45, axis=-1))
    assert check_robustness(elsewhere, [1]).spots["robustness"][result.kept].tolist() == [0, 0]


def test_robustness_tells_faint_puncta_from_plain_ones():
    rng, image = np.random.default_rng(0), np.zeros((160, 160))
    image[8::16, 8::16] = np.geomspace(10, 300, 100).reshape(10, 10)
    result = detect_spots(ndimage.gaussian_filter(image, 1.4) + rng.normal(size=image.shape), kind="puncta")
    found = check_robustness(result, (0.25, 4))
    assert found.counts["count_odds"].diff()[1] > 0
    table = result.table.merge(found.spots, on="label").sort_values("brightness")
    assert table["robustness"][:10].mean() < 1 == table["robustness"][-10:].mean()


def test_robustness_reports_the_u_that_was_given(discs):
    result = detect_spots(discs.image, u=0.1, smoothing=5)
    assert check_robustness(result, [1]).counts["u"][0] == pytest.approx(0.1)


def test_robustness_refuses_bad_factors_and_can_be_cancelled(discs):
    with pytest.raises(ValueError, match="positive"):
        check_robustness(discs, [1, 0])
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        check_robustness(discs, progress=progress)


def test_the_copied_code_gives_the_same_result(discs):
    mask = np.arange(130) < np.full((90, 1), 80)
    result = detect_spots(discs.image, discs.chosen_settings(), mask=mask).select(0.8, min_size=3)
    names = {"pixels": discs.image, "mask": mask}
    exec(as_python(result, "pixels"), names)
    assert names["result"].settings == result.settings
    assert np.array_equal(names["result"].labels, result.labels) and len(result.table) == 4
