"""Remake docs/images/outliers.png, from generated spots along a fibre.

Without a screen: xvfb-run -a -s "-screen 0 1366x768x24" python docs/make_outliers_picture.py
"""

import napari
import numpy as np
from make_pictures import run, save
from scipy import ndimage

rng = np.random.default_rng(3)
along = rng.uniform(15, 285, 60)
spots = np.r_[np.c_[along, 130 + 0.12 * along + rng.normal(0, 3, 60)], rng.uniform(10, 290, (16, 2))]
photons = np.zeros((300, 300))
np.add.at(photons, tuple(spots.round().astype(int).T), rng.uniform(600, 1200, len(spots)))

viewer = napari.Viewer()
viewer.window.resize(1366, 768)
dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Outlier regression")[1].dock
calibration = {"scale": (0.1, 0.1), "units": "um"}
viewer.add_image(rng.poisson(ndimage.gaussian_filter(photons, 2) + 8), name="fibre", **calibration)
points = viewer.add_points(spots, name="puncta", size=4, **calibration)
run(dock)
points.selected_data = {62, 66, 70}
viewer.reset_view()
save(viewer, "outliers")
viewer.close()
