"""The speed and memory of spot detection on default settings, beside the peers and against each target.

    uv run --group peers python benchmarks/speed.py [SECTION ...] [--data DIR]

`stan` needs CmdStan and takes several minutes, nearly all of it in the article's own model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import metrics
import numpy as np
import peers
import scenes
from skimage import feature

from napari_ubn_spots import Progress, detect_spots, load_result, read_image, save_result
from napari_ubn_spots.cmdstan import executable, find_installation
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
    small = [scenes.ellipsoids((256, 256), 2, RNG).image for _ in range(20)]
    times = np.array([(seconds(whole_call(i)), seconds(lambda i=i: peers.tv_pipeline(i), 3)) for i in small])
    early = times[:, 1] < np.sqrt(times[:, 1].min() * times[:, 1].max())  # TV's time has two modes
    for name, chosen in [("stops early", early), ("runs on", ~early)]:
        mine, theirs = np.median(times[chosen], axis=0)
        row(f"Regions (256, 256), the {chosen.sum()} of 20 on which TV {name}", compared(mine, theirs), 2)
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


def literal_fit(program, image):
    """The article's model under CmdStan's default ADVI: its time and its median."""
    import cmdstanpy

    data = {"I": image.shape[0], "J": image.shape[1], "Y": image, "U": 0.1}
    model, start = cmdstanpy.CmdStanModel(exe_file=program), time.perf_counter()
    fit = model.variational(data, seed=1, draws=100, require_converged=False)
    median = np.median(fit.stan_variable("mu"), axis=0)
    return time.perf_counter() - start, median


def stan(_):
    import cmdstanpy

    cmdstanpy.set_cmdstan_path(str(find_installation().root))
    program = executable("literal", Progress(), Path(__file__).parent)
    for name, scene, targets in [
        ("128 x 128", scenes.ellipsoids((128, 128), 3, RNG), {"stan": 4}),
        ("The article's 300 x 600", scenes.shapes(3, RNG), {"builtin": 2000, "stan": ""}),
    ]:
        theirs, median = literal_fit(program, scene.image)
        for engine, target in targets.items():
            mine = seconds(whole_call(scene.image, engine=engine), 2)
            errors = [
                metrics.rmse(m, scene.signal)
                for m in (detect_spots(scene.image, engine=engine).median, median)
            ]
            figure = f"{theirs / mine:,.0f} times ({mine:.3f} s against {theirs:.0f} s)"
            figure += "; RMSE {:.2f} against {:.2f}".format(*errors)
            row(f"{name}, {engine} engine against the literal model", figure, target)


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
        code = "from napari_ubn_spots.detect import array as a; a.compile_kernels(a.Progress())"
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
    f.__name__: f for f in (scaling, memory, start_up, sweeps, everyday, stan)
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
