"""The speed and memory of spot detection on default settings, beside the peers and against each target.

uv run --group peers python benchmarks/speed.py [SECTION ...] [--data DIR]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import peers
import scenes
import tifffile
from report import row, run_sections
from skimage import feature

from napari_ubn_spots import Progress, detect_spots, load_result, read_image, save_result
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.field import builtin
from napari_ubn_spots.field.model import Links, Model
from napari_ubn_spots.image.layout import read_layout

RNG = np.random.default_rng(2027)
FLAT, DEEP = (1.4, 1.4), (2.0, 1.3, 1.3)


def seconds(job, repeats=5, warm=True):
    """The least time of several runs."""
    if warm:
        job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def whole_call(image, **settings):
    """A job that also asks for what the result computes on demand."""

    def job():
        result = detect_spots(image, **settings)
        return result.labels, result.width, result.table

    return job


def compared(mine, theirs):
    return f"{theirs / mine:.2f} times ({mine:.3f} s against {theirs:.3f} s)"


def race(work, ours, peer, target):
    mine, theirs = seconds(ours), seconds(peer, 2)
    row(work, compared(mine, theirs), f"{target} times", theirs / mine >= target)


def cores_against_one(work, job, turns):
    """Runs on one core and on all take turns, so that a busy spell of the machine slows both."""
    times = []
    for _ in range(turns):
        with single_thread():
            one = seconds(job, 1, warm=False)
        times.append((one, seconds(job, 1, warm=False)))
    one, every = np.min(times, axis=0)
    row(f"{work}, two cores against one", compared(every, one), "1.7 times", one / every >= 1.7)


def generated(kind, shape):
    """The plain scene of each kind."""
    if kind == "regions":
        return scenes.ellipsoids(shape, 2, RNG).image
    return scenes.puncta(shape, 5, FLAT if len(shape) == 2 else DEEP, RNG).image


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def against_peers(options):
    def side(length):
        return length // options.shrink

    if "regions" in options.kind:
        for shape in [(64, side(192), side(192)), (side(1024),) * 2]:
            image, work = generated("regions", shape), f"Generated regions {shape}"
            race(f"{work} against the TV pipeline", whole_call(image), partial(peers.tv_pipeline, image), 2)
        blobs = partial(feature.blob_log, image, 3, 9, threshold=0.6)
        race(f"{work} against `blob_log`", whole_call(image), blobs, 2)
    if "puncta" in options.kind:
        for shape, sigma in [((side(1024),) * 2, FLAT), ((48, side(256), side(256)), DEEP)]:
            image, work = generated("puncta", shape), f"Generated puncta {shape} against Big-FISH"
            race(work, whole_call(image, kind="puncta"), partial(peers.big_fish, image, sigma), 1)
    for kind in options.kind:
        small, large = (
            seconds(whole_call(generated(kind, (side(n),) * 2), kind=kind), 2) for n in (1024, 3232)
        )
        figure = f"{large / small:.1f} times the time ({large:.2f} s)"
        row(f"Ten times the pixels, {kind}", figure, "at most 12", large <= 12 * small)


REAL_PEERS = {
    "puncta": ("Big-FISH", lambda image: peers.big_fish(image.astype(np.float32), (1.4,) * image.ndim)),
    "regions": ("threshold and watershed", peers.watershed_pipeline),
}


def real(options):
    """Each labelled set as a whole, and the geometric mean of the sets' ratios."""
    for kind in options.kind if options.data else ():
        (name, peer), ratios = REAL_PEERS[kind], {}
        for folder in sorted(options.data.glob(f"labelled/{kind}/*")):
            times = []
            for path in sorted(folder.glob("*_img.tif"))[: max(20 // options.shrink**2, 1)]:
                image = tifffile.imread(path)
                held = detect_spots(image, kind=kind).chosen_settings()
                jobs = partial(peer, image), whole_call(image, kind=kind), whole_call(image, settings=held)
                times.append([seconds(job, 2, warm=False) for job in jobs])
            theirs, *mine = np.sum(times, axis=0)
            ratios[folder.name] = theirs / np.array(mine)
        for column, (how, target) in enumerate([("", 1), (", held,", 2)] if ratios else ()):
            each = {folder: both[column] for folder, both in ratios.items()}
            mean, listed = geometric_mean(each.values()), ", ".join(f"{k} {v:.1f}" for k, v in each.items())
            work = f"Real {kind}{how} against {name}"
            row(work, f"{mean:.2f} times ({listed})", f"{target} times", mean >= target)


def per_pixel(options):
    """Every real file against a generated scene with its shape. Those of no known kind are run as both."""
    paths = sorted(options.data.rglob("*.tif*")) if options.data else []
    paths = [path for path in paths if "training" not in path.parts and not path.stem.endswith("_mask")]

    @cache
    def usual(kind, frames, shape, spacing):
        frame = generated(kind, tuple(max(n, 32) for n in shape[shape[0] == 1 :]))
        frame = frame[tuple(map(slice, shape[-frame.ndim :]))].reshape(shape)
        image = np.broadcast_to(frame, (*frames, *shape)).copy()
        return seconds(whole_call(image, axes="TCZYX", spacing=spacing, kind=kind), 2, warm=False)

    for kind in options.kind if paths else ():
        ratios, (other,) = {}, set(REAL_PEERS) - {kind}
        for path in [one for one in paths if other not in one.parts][:: options.shrink**2]:
            file = read_image(path)
            settings = file.complete().replace(kind=kind)
            layout = read_layout(file.data.shape, settings)
            frames = layout.length("T"), layout.length("C")
            job = whole_call(np.asarray(file.data), settings=settings)
            allowed, took = (
                usual(kind, frames, layout.frame_shape, layout.spacing),
                seconds(job, 1, warm=False),
            )
            if took > 2 * allowed:  # it may be the slowest, so it must not be a busy moment's fault
                took = min(took, seconds(job, 1, warm=False))
            ratios[path.relative_to(options.data).as_posix()] = took / allowed
        slowest = sorted(ratios, key=ratios.get, reverse=True)[:3]
        figure = f"median {np.median(list(ratios.values())):.1f} times; slowest "
        figure += ", ".join(f"{name} {ratios[name]:.1f}" for name in slowest)
        work = f"{len(ratios)} real files as {kind}, time against a generated scene's"
        row(work, figure, "at most 3 times", ratios[slowest[0]] <= 3)


def movie(options):
    """The helper process takes a second to start, so the first of these runs gains less than the second."""
    for kind in options.kind:
        frames = np.stack([generated(kind, (128, 128)) for _ in range(20)] * max(25 // options.shrink**2, 5))
        detect_spots(frames[0], kind=kind)
        job = whole_call(frames, axes="TYX", kind=kind)
        cores_against_one(f"{len(frames)} frames of 128 x 128, {kind}", job, 2)


def scaling(options):
    for kind in options.kind:
        job = whole_call(generated(kind, (2048, 2048)), kind=kind)
        cores_against_one(f"Generated {kind} (2048, 2048)", job, 10)
    cores_against_one(
        "Generated regions (20, 512, 512)", whole_call(generated("regions", (20, 512, 512))), 10
    )
    job = whole_call(scenes.camera((2016, 2016), RNG).image)
    cores_against_one("Regions under uneven light (2016, 2016)", job, 10)
    with ThreadPoolExecutor(2) as pool:
        together = seconds(lambda: [fit.result() for fit in (pool.submit(job), pool.submit(job))])
    row("Two fits at once", f"{together / seconds(job) / 2:.2f} times the time of one after the other")
    for kind, few, many in [
        ("regions", *(scenes.ellipsoids((2048, 2048), 4, RNG, pitch).image for pitch in (64, 20))),
        ("puncta", *(scenes.puncta((2048, 2048), 5, FLAT, RNG, pitch).image for pitch in (19, 6))),
    ]:
        low, high = (seconds(whole_call(image, kind=kind), 2) for image in (few, many))
        count = len(detect_spots(many, kind=kind).table)
        row(
            f"Ten times the spots, {kind}",
            f"{high / low:.1f} times the time ({count:,} in {high:.2f} s)",
            "at most 12",
            high <= 12 * low,
        )


PEAK_MEMORY = """
import tracemalloc, numpy, napari_ubn_spots as u
image = numpy.load({path!r})
u.detect_spots(image, kind={kind!r})
tracemalloc.start()
result = u.detect_spots(image, kind={kind!r})
result.labels, result.width, result.table
print(tracemalloc.get_traced_memory()[1] / image.size)
"""


def memory(options):
    shapes = {"regions": [(2016, 2016), (96, 192, 192)], "puncta": [(2048, 2048), (64, 256, 256)]}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "image.npy"))
        for kind in options.kind:
            peaks = []
            for *depth, height, width in shapes[kind]:
                shape = (*depth, height // options.shrink, width // options.shrink)
                np.save(
                    path, scenes.camera(shape, RNG).image if kind == "regions" else generated(kind, shape)
                )
                peaks.append(float(python(PEAK_MEMORY.format(path=path, kind=kind))))
            figure = "{:.0f} bytes a pixel in 2D, {:.0f} in 3D".format(*peaks)
            row(f"Peak memory, {kind}", figure, "at most 64", max(peaks) <= 64)


def start_up(options):
    first = (
        "import numpy, napari_ubn_spots as u; u.detect_spots(numpy.random.rand(256, 256), kind={!r}).labels"
    )
    imports = seconds(lambda: python("import numpy, scipy.ndimage, pandas, numba"))
    for kind in options.kind:
        new_process = partial(python, first.format(kind))
        extra = seconds(new_process) - imports
        work = f"A new process to a result, {kind} (256, 256)"
        row(work, f"{extra:.2f} s more than the imports", "at most 1 s", extra <= 1)
        with tempfile.TemporaryDirectory() as empty:
            cold = seconds(partial(new_process, NUMBA_CACHE_DIR=empty), 1, warm=False)
        row("The same after installing", f"{cold:.0f} s", "under 20 s", cold < 20)
    help_time = seconds(lambda: python("from napari_ubn_spots.cli import main; main(['--help'])"))
    row("`ubn-spots --help`", f"{help_time:.2f} s", "under 0.3 s", help_time < 0.3)


def sweeps(_):
    values = RNG.normal(size=(1, 4096, 4096)).astype(np.float32)
    model = Model(values, np.ones_like(values), Links(1 / 16, 1.5, (np.inf, 1.0, 1.0)))
    grid, copy = builtin.Grid(model), values.copy()
    with single_thread():
        rate = (
            values.size
            * len(builtin._schedule(model.links))
            / seconds(lambda: builtin.relax(model, grid, Progress()), 2)
        )
    bandwidth = 2 * values.nbytes / seconds(lambda: np.copyto(copy, values))
    # A sweep reads four float32 arrays and a byte of flags, and writes one array.
    row(
        "Sweeps on one core, (4096, 4096)",
        f"{rate / 1e9:.1f} billion pixels a second, or {21 * rate / 1e9:.0f} GB/s",
    )
    row("Copying memory on one core", f"{bandwidth / 1e9:.0f} GB/s")


def everyday(options):
    blank = RNG.normal(size=(1024, 1024))
    for kind in options.kind:
        row(f"A blank (1024, 1024), {kind}", f"{seconds(whole_call(blank, kind=kind), 3):.2f} s")
    result = detect_spots(scenes.camera((2016, 2016), RNG).image)
    row("A new threshold, (2016, 2016)", f"{seconds(lambda: result.select(0.9).labels):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.ubnspots")
        row("Saving that result", f"{seconds(lambda: save_result(result, path), 2):.2f} s")
        row("Reopening it", f"{seconds(lambda: load_result(path).labels, 2):.2f} s")
    for file in map(read_image, sorted(options.data.glob("everyday/*")) if options.data else []):
        image = np.asarray(file.data)
        times = [
            seconds(whole_call(image, axes=file.axes, spacing=file.spacing, kind=kind), 2)
            for kind in ("regions", "puncta")
        ]
        row(
            f"A real {file.axes} image {image.shape}",
            "{:.2f} s as regions, {:.2f} s as puncta".format(*times),
        )


SECTIONS = {"peers": against_peers} | {
    section.__name__: section
    for section in (real, per_pixel, movie, scaling, memory, start_up, sweeps, everyday)
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS)
