"""The speed and memory of spot detection on default settings, beside the peers and against each target.

uv run --group peers python benchmarks/speed.py [SECTION ...] [--data DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import peers
import scenes
import tifffile
from skimage import feature

from napari_ubn_spots import Progress, detect_spots, load_result, read_image, save_result
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.field import builtin
from napari_ubn_spots.field.model import Links, Model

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


def row(work, figure, target=""):
    print(f"| {work} | {figure} | {target} |", flush=True)


def compared(mine, theirs):
    return f"{theirs / mine:.1f} times ({mine:.3f} s against {theirs:.3f} s)"


def race(work, ours, peer, target):
    row(work, compared(seconds(ours), seconds(peer, 3)), target)


def threads(work, job):
    """Runs on one thread and on all take turns, so that a busy spell of the machine slows both."""
    job()
    times = []
    for _ in range(10):
        with single_thread():
            one = seconds(job, 1, warm=False)
        times.append((one, seconds(job, 1, warm=False)))
    one, every = np.min(times, axis=0)
    row(
        f"All threads against one, {work}",
        f"{one / every:.2f} times ({every:.2f} s against {one:.2f} s)",
        1.7,
    )


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def peers_section(_):
    for shape in [(64, 192, 192), (1024, 1024)]:
        image = scenes.ellipsoids(shape, 2, RNG).image
        race(
            f"Regions {shape} against the TV pipeline",
            whole_call(image),
            lambda i=image: peers.tv_pipeline(i),
            2,
        )
    race(
        "Regions (1024, 1024) against `blob_log`",
        whole_call(image),
        lambda: feature.blob_log(image, 3, 9, threshold=0.6),
        2,
    )
    for shape, sigma in [((1024, 1024), FLAT), ((48, 256, 256), DEEP)]:
        image = scenes.puncta(shape, 5, sigma, RNG).image
        ours = whole_call(image, kind="puncta")
        race(
            f"Puncta {shape} against Big-FISH",
            ours,
            lambda i=image, s=sigma: peers.big_fish(i, s),
            "1, aiming for 2",
        )


def real(data):
    """Each labelled set as a whole, and the geometric mean of the sets' ratios."""
    for kind, name, peer in [
        ("puncta", "Big-FISH", lambda image: peers.big_fish(image.astype(np.float32), (1.4,) * image.ndim)),
        ("regions", "threshold and watershed", peers.watershed_pipeline),
    ]:
        ratios = {}
        for folder in sorted(data.glob(f"labelled/{kind}/*")) if data else []:
            images = [tifffile.imread(path) for path in sorted(folder.glob("*_img.tif"))[:20]]
            held = [detect_spots(image, kind=kind).chosen_settings() for image in images]
            theirs = sum(seconds(lambda i=image, p=peer: p(i), 2) for image in images)
            mine = [
                sum(
                    seconds(whole_call(i, settings=s, kind=kind), 2)
                    for i, s in zip(images, given, strict=True)
                )
                for given in ([None] * len(images), held)
            ]
            ratios[folder.name] = theirs / np.array(mine)
            row(
                f"{folder.name} against {name}",
                f"{compared(mine[0], theirs)}; {ratios[folder.name][1]:.1f} times if held",
            )
        if ratios:
            means = np.exp(np.log(list(ratios.values())).mean(0))
            row(f"Real {kind} against {name}", "{:.2f} times; {:.2f} if held".format(*means), "1; 2 if held")


def scaling(_):
    for kind, make in [
        ("regions", lambda side: scenes.ellipsoids((side, side), 2, RNG).image),
        ("puncta", lambda side: scenes.puncta((side, side), 5, FLAT, RNG).image),
    ]:
        small, large = (seconds(whole_call(make(side), kind=kind), 3) for side in (1024, 3232))
        row(
            f"Ten times the pixels, {kind}",
            f"{large / small:.1f} times the time ({large:.2f} s)",
            "at most 12",
        )
        threads(f"{kind} (2048, 2048)", whole_call(make(2048), kind=kind))
    job = whole_call(scenes.camera((2016, 2016), RNG).image)
    threads("regions under uneven light (2016, 2016)", job)
    threads("regions (20, 512, 512)", whole_call(scenes.ellipsoids((20, 512, 512), 2, RNG).image))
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


def memory(_):
    images = {
        "regions": [scenes.camera(shape, RNG).image for shape in [(2016, 2016), (96, 192, 192)]],
        "puncta": [
            scenes.puncta(shape, 5, sigma, RNG).image
            for shape, sigma in [((2048, 2048), FLAT), ((64, 256, 256), DEEP)]
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        path, peaks = str(Path(folder, "image.npy")), []
        for kind, examples in images.items():
            peaks.clear()
            for image in examples:
                np.save(path, image)
                peaks.append(float(python(PEAK_MEMORY.format(path=path, kind=kind))))
            row(
                f"Peak memory, {kind}",
                "{:.0f} bytes a pixel in 2D, {:.0f} in 3D".format(*peaks),
                "at most 64",
            )


def start_up(_):
    first = (
        "import numpy, napari_ubn_spots as u; u.detect_spots(numpy.random.rand(256, 256), kind={!r}).labels"
    )
    imports = seconds(lambda: python("import numpy, scipy.ndimage, pandas, numba"))
    for kind in ("regions", "puncta"):
        extra = seconds(lambda kind=kind: python(first.format(kind))) - imports
        row(
            f"A new process to a result, {kind} (256, 256)",
            f"{extra:.2f} s more than the imports",
            "at most 1 s",
        )
    with tempfile.TemporaryDirectory() as cache:
        code = "from napari_ubn_spots.detect import compiling as c; c.compile_kernels(c.Progress())"
        row(
            "Compiling after installing",
            f"{seconds(lambda: python(code, NUMBA_CACHE_DIR=cache), 1, warm=False):.0f} s",
            "under 20 s",
        )
    help_time = seconds(lambda: python("from napari_ubn_spots.cli import main; main(['--help'])"))
    row("`ubn-spots --help`", f"{help_time:.2f} s", "under 0.3 s")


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


def everyday(data):
    movie = np.stack([scenes.camera((96, 96), RNG).image for _ in range(20)] * 25)
    blank = RNG.normal(size=(1024, 1024))
    for kind in ("regions", "puncta"):
        row(
            f"500 frames of (96, 96), {kind}", f"{seconds(whole_call(movie, axes='TYX', kind=kind), 1):.2f} s"
        )
        row(f"A blank (1024, 1024), {kind}", f"{seconds(whole_call(blank, kind=kind), 3):.2f} s")
    result = detect_spots(scenes.camera((2016, 2016), RNG).image)
    row("A new threshold, (2016, 2016)", f"{seconds(lambda: result.select(0.9).labels):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.ubnspots")
        row("Saving that result", f"{seconds(lambda: save_result(result, path), 2):.2f} s")
        row("Reopening it", f"{seconds(lambda: load_result(path).labels, 2):.2f} s")
    for file in map(read_image, sorted(data.glob("everyday/*")) if data else []):
        image = np.asarray(file.data)
        times = [
            seconds(whole_call(image, axes=file.axes, spacing=file.spacing, kind=kind), 2)
            for kind in ("regions", "puncta")
        ]
        row(
            f"A real {file.axes} image {image.shape}",
            "{:.2f} s as regions, {:.2f} s as puncta".format(*times),
        )


SECTIONS = {"peers": peers_section} | {
    f.__name__: f for f in (real, scaling, memory, start_up, sweeps, everyday)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    print("| work | measured | target |\n| --- | --- | --- |")
    for section in arguments.sections:
        SECTIONS[section](arguments.data)


if __name__ == "__main__":
    main()
