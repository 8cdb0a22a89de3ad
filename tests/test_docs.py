"""The manual's code blocks run as they are printed, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from distributed import LocalCluster
from skimage.segmentation import expand_labels

from napari_ubn_spots import Settings, detect_spots, samples
from napari_ubn_spots.analysis.recipe import Recipe
from napari_ubn_spots.cli import build_parser, main
from napari_ubn_spots.files.settings import load_settings, save_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$|^ {4}(ubn-spots [^\n]*)", re.MULTILINE | re.DOTALL)


def blocks(page):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [("sh", line) if line else (language, textwrap.dedent(code)) for language, code, line in found]


def write_tiff(path, image, axes):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, image, imagej=True, resolution=(5, 5), metadata={"axes": axes, "unit": "um"})


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """A folder with the files that the pages name."""
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    for seed, name in enumerate("ab"):
        image = samples.foci_image(seed=seed)[[0, 1, 1], :160, :160]
        write_tiff(folder / f"images/{name}.tif", image, "CYX")
        cells = expand_labels(detect_spots(image[0]).labels, 8)
        write_tiff(folder / f"masks/{name}.tif", cells.astype(np.uint16), "YX")
    tifffile.imwrite(folder / "foci.ome.tif", image[:2], metadata={"axes": "CYX"})
    write_tiff(folder / "fish.tif", image[1], "YX")
    stack = samples.volume()[0][0][8:20, :48, :48]
    for name in ("stack.tif", "other_stack.tif"):
        write_tiff(folder / name, stack, "ZYX")
    zarr.create_array(folder / "light_sheet.ome.zarr", data=stack, dimension_names=list("zyx"))
    write_tiff(folder / "movies/a.tif", samples.vesicles()[0][0][:8, :80, :80], "TYX")
    for path in samples.write_experiment(folder / "experiment").rglob("field2.tif"):
        path.unlink()  # half the time
    area = rng.uniform(30, 120, 30)
    measured = {"Area": area, "Slice": rng.integers(1, 5, 30), "IntDen": 9 * area + rng.normal(0, 20, 30)}
    pd.DataFrame(measured).to_csv(folder / "Results.csv", index=False)
    for name in ("settings.json", "taught.json"):
        save_settings(Settings(kind="puncta", channel=1), folder / name)
    return folder


@pytest.fixture(scope="module")
def users_variables():
    """What a page takes to be at hand without making it."""
    (cells, *_), (image, *_) = samples.puncta()
    results = [detect_spots(image, kind="puncta")]
    return {"image": image, "other": image.T, "cell_labels": cells, "results": results}


def run_line(line):
    words = shlex.split(os.path.expandvars(line), comments=True)
    if "ubn-spots" not in words:  # for contributors: the tests, the benchmarks and the training
        target = next(word for word in reversed(words) if word in ("pytest", "training") or ".py" in word)
        assert target == "pytest" or (ROOT / target).exists(), line
        return
    arguments = words[words.index("ubn-spots") + 1 :]
    if arguments[0] == "view":  # all but the wait for the user to close the window
        from napari_ubn_spots.widgets.detect.launch import read_layers

        parsed = build_parser().parse_args(arguments)
        assert read_layers(parsed.files, parsed.series)
    else:
        assert main(arguments) == 0, line


@pytest.mark.filterwarnings("ignore::napari_ubn_spots.OutlierWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, users_files, users_variables, tmp_path, monkeypatch, request):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = users_variables | {"result": users_variables["results"][0]}
    for language, code in blocks(page):
        if re.search('engine="stan"|install-stan', code):
            request.getfixturevalue("cmdstan")
        if "--scheduler" in code:
            assert '--scheduler "$ADDRESS"' in code, "a test may use only the cluster that it starts"
            cluster = LocalCluster(processes=False, dashboard_address=None)
            request.addfinalizer(cluster.close)
            monkeypatch.setenv("ADDRESS", cluster.scheduler_address)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "json":
            Path("block.json").write_text(code, "utf-8")
            assert load_settings("block.json", Recipe) != Recipe()
        else:
            assert language == "sh", f"a block of {language or 'no language'} cannot be run"
            for line in code.strip().splitlines():
                run_line(line)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
