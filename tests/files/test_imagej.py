"""Label TIFFs and ROIs, as ImageJ reads them."""

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from roifile import ROI_TYPE, roiread

from napari_ubn_spots import Progress, detect_spots, read_image
from napari_ubn_spots.files.export import export_labels, export_rois, write_labels


@pytest.fixture(scope="module")
def result():
    """Two frames and two channels, with one spot each: a square, a ring, two pieces and a corner."""
    image = np.random.default_rng(0).normal(size=(2, 2, 40, 50))
    image[..., 10:20, 10:20] += 8
    found = detect_spots(image, axes="CTYX", spacing=(0.5, 0.25), frame_interval=3).replace(unit="µm")
    labels = found.labels.copy()
    labels[0, 1, 13:16, 13:17] = labels[1, 0, :, 14] = 0
    labels[1, 1] = np.roll(labels[1, 1], (-10, -10), (0, 1))
    return found.replace(candidates=labels)


def test_a_label_tiff_has_the_mask_and_its_calibration(result, tmp_path):
    export_labels(result, tmp_path / "a.tif")
    write_labels(result.labels * 50_000, result.layout, "µm", tmp_path / "b.tif", Progress())
    for name, factor, dtype in [("a.tif", 1, "u2"), ("b.tif", 50_000, "u4")]:
        file = read_image(tmp_path / name)
        assert (file.axes, file.spacing, file.unit, file.frame_interval) == ("TCYX", (0.5, 0.25), "µm", 3)
        expected = (factor * result.labels.swapaxes(0, 1)).astype(dtype)
        np.testing.assert_array_equal(np.asarray(file.data), expected, strict=True)


def test_outlines_hold_exactly_their_spots_pixels(result, tmp_path):
    export_rois(result, tmp_path / "RoiSet.zip")
    painted, centres = np.zeros_like(result.labels), np.indices((40, 50))[::-1].reshape(2, -1).T + 0.5
    for roi in roiread(tmp_path / "RoiSet.zip"):
        inside = sum(Outline(loop).contains_points(centres) for loop in roi.coordinates(multi=True)) % 2
        painted[roi.c_position - 1, roi.t_position - 1] += int(roi.name) * inside.reshape(40, 50)
    assert len(result.table) == 4
    np.testing.assert_array_equal(painted, result.labels)


def test_puncta_are_points_in_their_slice(tmp_path):
    z, y, x = np.ogrid[:12, :48, :48]
    light = sum(np.exp(-((z - k) ** 2 + (y - 4 * k) ** 2 + (x - 20.4) ** 2) / 4.5) for k in (3, 8))
    found = detect_spots(np.random.default_rng(0).poisson(20 + 300 * light), kind="puncta")
    export_rois(found, tmp_path / "RoiSet.zip")
    rois = sorted(roiread(tmp_path / "RoiSet.zip"), key=lambda roi: roi.position)
    assert [(roi.roitype, roi.position) for roi in rois] == [(ROI_TYPE.POINT, 4), (ROI_TYPE.POINT, 9)]
    np.testing.assert_allclose([roi.coordinates()[0] for roi in rois], [(20.4, 12), (20.4, 32)], atol=0.15)
