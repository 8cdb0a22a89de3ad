"""Remake the pictures of the Detect spots dock in docs/images, from the generated samples.

Without a screen: xvfb-run -a -s "-screen 0 1366x768x24" python docs/make_pictures.py
"""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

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


def main():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    viewer.open_sample("napari-ubn-spots", "nuclei")
    dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1].dock
    settle(dock.warming)
    viewer.reset_view()
    run(dock)
    save(viewer, "detect")

    dock.browser.next_doubtful()
    save(viewer, "review")

    dock.browser.visit(int(dock.controller.result.table.sort_values("size")["label"].iloc[-9]))
    dock.tabs.setCurrentWidget(dock.profile)
    viewer.layers["nuclei median"].visible = True
    save(viewer, "profile")

    viewer.layers.clear()
    viewer.open_sample("napari-ubn-spots", "puncta")
    viewer.reset_view()
    run(dock)
    dock.measure.count_button.click()
    settle(dock.run_bar)
    save(viewer, "puncta")

    dock.tabs.setCurrentWidget(dock.gallery)
    save(viewer, "gallery")

    dock.tabs.setCurrentWidget(dock.browser)
    viewer.layers["cells"].visible = False
    least = dock.controller.result.table["brightness"].quantile(0.3)
    dock.teaching.teach_button.click()
    for _ in range(8):
        row = dock.controller.shown.link.review.row(dock.browser.label).iloc[0]
        dock.browser.decide("accepted" if row["brightness"] > least else "rejected")
    save(viewer, "teach")
    viewer.layers.clear()
    settle()  # or closing would keep the answers for recovery
    viewer.close()


if __name__ == "__main__":
    main()
