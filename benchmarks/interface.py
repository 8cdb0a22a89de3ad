"""How quickly the Detect spots dock answers, on a large image with many spots.

    python benchmarks/interface.py [opening] [review] [rest] [--kind puncta] [--shrink 2]

It opens a window; without a screen, start it with `xvfb-run -a -s "-screen 0 1366x768x24"`. Every time
includes napari's own drawing, which is far slower on a software renderer than on a graphics card.
"""

import gc
import time
from contextlib import contextmanager
from functools import partial

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from report import row, run_sections
from scipy import ndimage

SIDE, PITCH = 2048, 19.3  # pixels; a tenth of the spots are faint, so about 10,000 are kept


def scene(side, kind):
    """Spots from plain to barely visible, so that many are doubtful."""
    rng, peaks = np.random.default_rng(0), np.zeros((side, side), np.float32)
    centres = (np.indices((round(side / PITCH),) * 2).reshape(2, -1) + 0.5) * PITCH
    centres = tuple((centres + rng.uniform(-2, 2, centres.shape)).astype(int))
    peaks[centres] = np.where(rng.random(len(centres[0])) < 0.9, 8, 1.5 if kind == "puncta" else 0.8)
    if kind == "puncta":
        signal = ndimage.gaussian_filter(peaks, 1.4) * 2 * np.pi * 1.4**2
    else:
        signal = ndimage.grey_dilation(peaks, footprint=np.hypot(*np.ogrid[-4:5, -4:5]) <= 4.3)
    return (signal + rng.normal(size=signal.shape)).astype(np.float32)


def wait_until(condition):
    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start(2)
    loop.exec()


def pause(seconds):
    end = time.perf_counter() + seconds
    wait_until(lambda: time.perf_counter() > end)


@contextmanager
def stalls():
    """Gives a list that ends up holding the gaps between turns of the event loop."""
    ticks, gaps, timer = [time.perf_counter()], [], QTimer()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(2)
    yield gaps
    timer.stop()
    gaps.extend(np.diff(ticks))


def answer_times(actions):
    """From each action until the window has been redrawn."""
    gc.collect()  # or the garbage of setting up would be collected during one of them
    times = []
    for action in actions:
        pause(0.1)
        start = time.perf_counter()
        action()
        QApplication.processEvents()
        times.append(time.perf_counter() - start)
    return times


def report(work, seconds, target=None):
    median, worst = 1000 * np.median(seconds), 1000 * np.max(seconds)
    figure = f"{median:.0f} ms, at worst {worst:.0f}"
    row(work, figure, *(() if target is None else (f"{target} ms", worst <= target)))


@contextmanager
def window(image, kind):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    viewer.add_image(image, name="scene")
    pause(0.2)
    dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1].dock
    dock.form["kind"].value = kind
    QApplication.processEvents()
    yield viewer, dock
    viewer.layers.clear()
    pause(0.1)  # or closing would keep the review for recovery
    viewer.close()


def run(dock):
    wait_until(lambda: not dock.warming.busy)
    dock.run_bar.run_button.click()
    wait_until(lambda: not dock.run_bar.busy)


def keys(dock, letters):
    return answer_times(partial(QTest.keyClick, dock.browser.table, letter) for letter in letters)


def opening(options):
    """With an empty NUMBA_CACHE_DIR, this is the first time after installing."""
    with window(scene(256, "regions"), "regions") as (_, dock), stalls() as gaps:
        start = time.perf_counter()
        wait_until(lambda: not dock.warming.busy)
        took = time.perf_counter() - start
    row("From opening the dock until both kinds are compiled", f"{took:.1f} s", "under 20 s", took < 20)
    row(
        "The window's longest pause meanwhile",
        f"{max(gaps):.2f} s",
        "no freeze: under 0.5 s",
        max(gaps) < 0.5,
    )


def review(options):
    for kind in options.kind:
        with window(scene(SIDE // options.shrink, kind), kind) as (_, dock):
            run(dock)
            among, gallery = f"{len(dock.controller.result.table):,} {kind}", dock.gallery
            dock.browser.visit(1)  # which adds the marker's layer
            cuts = [0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6, 0.5]
            moves = (partial(setattr, dock.form["min_probability"], "value", cut) for cut in cuts)
            report(f"The threshold slider, {among}", answer_times(moves), 100)
            report(f"Next, {among}", keys(dock, "n" * 9), 100)
            dock.tabs.setCurrentWidget(gallery)
            tiles = (gallery.tiles.index(gallery.tiles.cut - k) for k in range(1, 10))
            clicks = answer_times(partial(gallery.view.clicked.emit, tile) for tile in tiles)
            report(f"A click in the gallery, {among}", clicks, 100)
            dock.tabs.setCurrentWidget(dock.browser)
            dock.teaching.teach_button.click()
            report(f"An answer to Teach, {among}", keys(dock, "yr" * 5), 100)


def rest(options):
    side = SIDE // options.shrink
    for kind in options.kind:
        with window(scene(side, kind), kind) as (viewer, dock):
            for name in ("first run, which adds layers", "second run"):
                with stalls() as gaps:
                    run(dock)
                    pause(0.5)
                report(f"Pauses of the window, {kind}, {name}", gaps)
            report(
                "napari alone: redrawing the spots",
                answer_times([dock.controller.shown.main_layer.refresh] * 9),
            )
            report("The first visit to a spot", answer_times([partial(dock.browser.visit, 1)]))
            report("Reject, and on to the next", keys(dock, "n" + "r" * 9), 100)
            sort = partial(dock.browser.table.sortByColumn, 2, Qt.SortOrder.AscendingOrder)
            report("Sorting the table", answer_times([sort]), 100)
            report("Opening the gallery", answer_times([partial(dock.tabs.setCurrentWidget, dock.gallery)]))
            dock.tabs.setCurrentWidget(dock.browser)
            time_preview(viewer, dock, side)


def time_preview(viewer, dock, side):
    camera, times = viewer.scene.camera, []
    area = viewer.add_shapes()
    viewer.reset_view()
    dock.preview.area.value = area
    for start in np.linspace(0, side - 512, 6).round():
        before = dock.preview.latest
        area.add_rectangles([[[start, start], [start + 511, start + 511]]])
        camera.center = (start + 256, start + 256)
        began = time.perf_counter()
        dock.preview.switch.value = True
        wait_until(lambda before=before: dock.preview.latest is not before)
        times.append(time.perf_counter() - began)
    report("The first preview, which calibrates the image", times[:1])
    report("A preview of 512 x 512", times[1:], 300)
    dock.preview.switch.value = False


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (opening, review, rest)})
