"""The package as users install it, away from the checkout."""

import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "napari_ubn_spots"
HEAVY = {"cmdstanpy", "dask", "matplotlib", "napari", "numba", "numpy", "pandas", "qtpy", "scipy", "skimage"}
MAIN_JOB = """
import numpy as np
import napari_ubn_spots as plugin
from napari_ubn_spots.outliers.sample import article_table

image = np.random.default_rng(0).normal(size=(30, 30))
image[10:20, 10:20] += 5
table = article_table()
for engine in ("builtin", "stan"):
    assert len(plugin.detect_spots(image, engine=engine).table) == 1
    assert (plugin.fit_outliers(table.x, table.y, engine=engine).outlier_probability > 0.5).sum() == 4
print(plugin.__file__)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of an unpacked wheel, which was built from the source distribution."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=site.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_every_file_of_the_package(installed):
    def files(folder):
        paths = (folder / "napari_ubn_spots").rglob("*.*")
        return {
            path.relative_to(folder)
            for path in paths
            if path.suffix in (".py", ".stan", ".yaml", ".csv", ".typed")
        }

    assert files(installed) == files(ROOT / "src")
    assert list(installed.glob("*.dist-info/licenses/LICENSE"))


def test_the_wheel_runs_both_models_on_both_engines(cmdstan, installed):
    assert python(installed, "-c", MAIN_JOB).startswith(str(installed))


def test_the_manifest_is_valid_and_its_commands_import(installed):
    assert "valid!" in python(installed, "-m", "npe2", "validate", "--imports", "napari-ubn-spots")


@pytest.mark.parametrize(
    "code",
    [
        "import npe2, napari_ubn_spots; npe2.PluginManifest.from_distribution('napari-ubn-spots')",
        "from napari_ubn_spots.cli import build_parser; build_parser().format_help()",
    ],
    ids=["discovery", "help"],
)
def test_nothing_heavy_is_imported(installed, code):
    assert not HEAVY & set(python(installed, "-c", f"{code}; import sys; print(*sys.modules)").split())


def imports(path):
    """The top-level parts of the package, and the other packages, that a source file imports."""
    folders = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level in (0, len(folders) + 1):
            yield "." * (node.level > 0) + (node.module or node.names[0].name).split(".")[0]


ORDER = [
    "compute", "settings", "image", "cmdstan", "field", "scoring", "result", "regions puncta", "files",
    "outliers", "detect", "review", "analysis", "batch", "samples", "widgets", "commands", "cli", "__init__",
]  # fmt: skip


def test_each_part_imports_only_from_those_before_it_and_only_widgets_know_napari():
    rank = {f".{part}": place for place, parts in enumerate(ORDER) for part in parts.split()}
    for path in PACKAGE.rglob("*.py"):
        part = "." + path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        needs = set(imports(path)) - {part}
        assert not [other for other in needs if other[0] == "." and rank[other] >= rank[part]], path
        assert part == ".widgets" or not needs & {"napari", "magicgui", "qtpy", "superqt"}, path
