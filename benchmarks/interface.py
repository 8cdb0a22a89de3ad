"""How quickly the Detect spots dock answers, on a large image with many spots.

    python benchmarks/interface.py [--side 2048] [--kind regions puncta]

It opens a window; without a screen, start it with `xvfb-run -a -s "-screen 0 1366x768x24"`. Every time
includes napari's own drawing, which is far slower on a software renderer than on a graphics card.
"""

import argparse
import time
from contextlib import contextmanager

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from scipy import ndimage

from napari_ubn_spots import Teacher

PITCH = 20.48  # pixels between spots, which puts 10,000 on 2048 x 2048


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


def answer_time(action):
    """From the action until the window has been redrawn."""
    pause(0.15)
    start = time.perf_counter()
    action()
    QApplication.processEvents()
    return time.perf_counter() - start


def report(name, seconds, target=None):
    median, worst = 1000 * np.median(seconds), 1000 * np.max(seconds)
    verdict = "" if target is None else f"target {target}: {'ok' if worst <= target else 'SHORT'}"
    print(f"  {name:44} median {median:5.0f} ms, worst {worst:5.0f} ms  {verdict}")


def time_runs(dock):
    for name in ("first run, which adds layers", "second run"):
        with stalls() as gaps:
            start = time.perf_counter()
            dock.run_bar.run_button.click()
            wait_until(lambda: not dock.run_bar.busy)
            took = time.perf_counter() - start
            pause(0.5)
        report(f"event loop, {name}", gaps, 100)
        print(f"    {len(dock.controller.result.table)} spots in {took:.2f} s")


def time_review(viewer, dock):
    slider, table = dock.form["min_probability"], dock.browser.table
    layer = dock.controller.shown.main_layer
    report("napari alone: redrawing the spots", [answer_time(layer.refresh) for _ in range(9)])
    moves = [answer_time(lambda cut=cut: setattr(slider, "value", cut)) for cut in np.linspace(0.1, 0.9, 9)]
    report("threshold slider", moves, 100)
    report("first visit to a spot, which adds a layer", [answer_time(lambda: dock.browser.visit(1))], 100)
    print(f"    {len(dock.controller.shown.link.review.doubtful())} doubtful spots")
    for name, key in (("next-spot key", "n"), ("reject key", "r")):
        report(name, [answer_time(lambda key=key: QTest.keyClick(table, key)) for _ in range(9)], 100)
    report(
        "sorting the table", [answer_time(lambda: table.sortByColumn(2, Qt.SortOrder.AscendingOrder))], 100
    )


def time_teaching(dock):
    result, answers = dock.controller.result, []
    teacher = Teacher(result)
    for number in range(20):
        start = time.perf_counter()
        teacher.answer(*teacher.ask(), number % 2 == 0)
        _ = teacher.results[0].summary
        answers.append(time.perf_counter() - start)
    report(f"an answer, for {len(result.candidate_table)} candidates", answers, 100)
    dock.teaching.teach_button.click()
    keys = [answer_time(lambda key=key: QTest.keyClick(dock.browser.table, key)) for key in "yr" * 5]
    report("an answer in the dock, with the next question", keys)
    dock.teaching.forget_button.click()
    report("opening the gallery", [answer_time(lambda: dock.tabs.setCurrentWidget(dock.gallery))])
    dock.tabs.setCurrentWidget(dock.browser)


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
    report("first preview, which calibrates the image", times[:1])
    report("512 x 512 preview", times[1:], 300)
    dock.preview.switch.value = False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--kind", nargs="+", default=["regions", "puncta"])
    arguments = parser.parse_args()
    for kind in arguments.kind:
        print(f"{kind}, {arguments.side} x {arguments.side}")
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        viewer.add_image(scene(arguments.side, kind), name="scene")
        dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1].dock
        dock.form["kind"].value = kind
        QApplication.processEvents()
        with stalls() as gaps:
            wait_until(lambda dock=dock: not dock.warming.busy)
            pause(0.2)
        report("event loop, while the kernels load", gaps)
        time_runs(dock)
        time_review(viewer, dock)
        time_teaching(dock)
        time_preview(viewer, dock, arguments.side)
        viewer.layers.clear()
        pause(0.1)  # or closing would keep the review for recovery
        viewer.close()


if __name__ == "__main__":
    main()
