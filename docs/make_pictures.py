"""Remake the pictures in docs/images, from the generated samples.

Without a screen: xvfb-run -a -s "-screen 0 1366x768x24" python docs/make_pictures.py
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import napari
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from qtpy.QtTest import QTest
from scipy import ndimage
from skimage.segmentation import find_boundaries

from napari_ubn_spots import Settings, detect_spots, samples
from napari_ubn_spots.analysis.figures import save_figure
from napari_ubn_spots.analysis.recipe import Recipe
from napari_ubn_spots.batch import run_batch

FOLDER = Path(__file__).parent / "images"


def settle(*workers):
    QTest.qWait(400)
    while any(worker.busy for worker in workers):
        QTest.qWait(50)
    QTest.qWait(400)


def save(viewer, name):
    settle()
    picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
    picture.save(FOLDER / f"{name}.png", optimize=True)


def run(dock):
    dock.run_bar.run_button.click()
    settle(dock.run_bar)


@contextmanager
def window(widget):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    yield viewer, open_dock(viewer, widget)
    viewer.layers.clear()
    settle()  # or closing would keep the answers for recovery
    viewer.close()


def open_dock(viewer, widget):
    return viewer.window.add_plugin_dock_widget("napari-ubn-spots", widget)[1].dock


def open_sample(viewer, key):
    viewer.layers.clear()
    viewer.open_sample("napari-ubn-spots", key)
    settle()
    viewer.reset_view()


def detecting(viewer, dock):
    open_sample(viewer, "nuclei")
    run(dock)
    save(viewer, "detect")

    dock.browser.next_doubtful()
    save(viewer, "review")

    dock.browser.visit(int(dock.controller.result.table.sort_values("size")["label"].iloc[-9]))
    dock.tabs.setCurrentWidget(dock.profile)
    viewer.layers["nuclei median"].visible = True
    save(viewer, "profile")

    open_sample(viewer, "puncta")
    run(dock)
    dock.measure.count_button.click()
    settle(dock.run_bar)
    save(viewer, "puncta")

    dock.tabs.setCurrentWidget(dock.gallery)
    save(viewer, "gallery")

    dock.tabs.setCurrentWidget(dock.browser)
    dock.browser.shows.value = "spots"
    viewer.layers["cells"].visible = False
    least = dock.controller.result.table["brightness"].quantile(0.3)
    dock.teaching.teach_button.click()
    for _ in range(8):
        row = dock.controller.shown.link.review.row(dock.browser.label).iloc[0]
        dock.browser.decide("accepted" if row["brightness"] > least else "rejected")
    save(viewer, "teach")


def analysing(viewer, dock):
    for sample, name in [("foci", "foci"), ("two_colours", "pairs")]:
        open_sample(viewer, sample)
        run(dock)
        settle(dock)
        save(viewer, name)


def tracking(viewer, dock):
    open_sample(viewer, "vesicles")
    run(dock)
    run(open_dock(viewer, "Track spots"))
    save(viewer, "tracks")


def outliers(viewer, dock):
    """Spots along a fibre, and some strays."""
    rng = np.random.default_rng(3)
    along = rng.uniform(15, 285, 60)
    spots = np.r_[np.c_[along, 130 + 0.12 * along + rng.normal(0, 3, 60)], rng.uniform(10, 290, (16, 2))]
    photons = np.zeros((300, 300))
    np.add.at(photons, tuple(spots.round().astype(int).T), rng.uniform(600, 1200, len(spots)))
    calibration = {"scale": (0.1, 0.1), "units": "um"}
    viewer.add_image(rng.poisson(ndimage.gaussian_filter(photons, 2) + 8), name="fibre", **calibration)
    points = viewer.add_points(spots, name="puncta", size=4, **calibration)
    run(dock)
    points.selected_data = {62, 66, 70}
    viewer.reset_view()
    save(viewer, "outliers")


def conditions():
    with tempfile.TemporaryDirectory() as folder:
        images = samples.write_experiment(Path(folder, "experiment"))
        outcome = run_batch(Recipe(nuclei=0, conditions="folders"), [images], Path(folder, "out"))
    save_figure(outcome.comparisons[0], FOLDER / "conditions.png")


def stages():
    """A row for each kind of spot, and a column for each stage."""
    figure = Figure(figsize=(12, 5.3), layout="constrained")
    grid = figure.subplots(2, 5)
    scenes = {
        "regions": (samples.nuclei()[0][0], np.s_[150:290, 130:270]),
        "puncta": (samples.puncta()[1][0], np.s_[205:295, 60:150]),
    }
    for panels, (kind, (image, crop)) in zip(grid, scenes.items(), strict=True):
        result = detect_spots(image, Settings(kind=kind))
        grey = {
            "cmap": "gray",
            "vmin": np.percentile(image[crop], 1),
            "vmax": np.percentile(image[crop], 99.9),
        }
        for panel, values in zip(panels, (image, result.median, None, image, image), strict=True):
            panel.set(xticks=[], yticks=[])
            if values is not None:
                panel.imshow(values[crop], **grey)
        panels[0].set_ylabel(kind, size=14)
        panels[2].imshow(result.width[crop], cmap="magma")
        candidates = result.candidates[crop]
        chance = result.candidate_table.set_index("label")["probability"].reindex(candidates.ravel())
        rims = np.where(
            find_boundaries(candidates, mode="inner"), chance.to_numpy().reshape(candidates.shape), np.nan
        )
        colours = panels[3].imshow(rims, cmap="cool_r", vmin=0, vmax=1, interpolation="nearest")
        panels[4].contour(result.labels[crop] > 0, [0.5], colors="gold", linewidths=1.2)
    titles = "Your image", "Median", "Interval width", "Candidates, scored", "Spots"
    for panel, title in zip(grid[0], titles, strict=True):
        panel.set_title(title, size=14)
    figure.colorbar(colours, ax=grid[1, 3], location="bottom", label="probability", shrink=0.8)
    figure.savefig(FOLDER / "stages.png", dpi=100)


WINDOWS = [
    ("Detect spots", detecting),
    ("Analyse spots", analysing),
    ("Detect spots", tracking),
    ("Outlier regression", outliers),
]

if __name__ == "__main__":
    stages()
    conditions()
    for widget, take_pictures in WINDOWS:
        with window(widget) as opened:
            take_pictures(*opened)
