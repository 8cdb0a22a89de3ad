import numpy as np
import pytest
from skimage import draw


@pytest.fixture(autouse=True)
def recovery_folder(monkeypatch, tmp_path_factory):
    """Reviews that a test leaves unsaved must not be offered to whoever runs it."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setattr("napari_ubn_spots.widgets.detect.unsaved.user_state_path", lambda *_, **__: folder)
    return folder / "unsaved"


@pytest.fixture
def viewer(recovery_folder, make_napari_viewer):
    """A real viewer, which napari closes and checks for leaks."""
    return make_napari_viewer()


@pytest.fixture
def open_widget():
    """Open a widget by its name in the manifest, as the Plugins menu does."""
    return lambda viewer, name: viewer.window.add_plugin_dock_widget("napari-ubn-spots", name)[1]


@pytest.fixture
def finish(qtbot):
    """Wait until a `RunBar` or `Worker` is idle."""
    return lambda runner, seconds=240: qtbot.waitUntil(lambda: not runner.busy, timeout=seconds * 1000)


@pytest.fixture
def choose_path(monkeypatch):
    """Answer the next file dialogs with a path."""

    def choose(path):
        for question in ("path_to_save", "path_to_open"):
            monkeypatch.setattr(f"napari_ubn_spots.widgets.common.dialogs.{question}", lambda *_: path)

    return choose


@pytest.fixture
def dock(viewer, open_widget):
    """The panels of Detect spots."""
    return open_widget(viewer, "Detect spots").dock


@pytest.fixture
def run(finish):
    """Press Run, wait, and return the result."""

    def press(dock, status=""):
        dock.run_bar.run_button.click()
        assert dock.run_bar.busy, dock.run_bar.status.text()
        finish(dock.run_bar)
        assert dock.run_bar.status.text() == status
        return dock.controller.result

    return press


@pytest.fixture
def discs():
    """Four clear discs, of 6 to 9 pixels' radius."""
    image = np.random.default_rng(0).normal(size=(90, 130))
    for radius, centre in enumerate([(20, 20), (20, 60), (20, 100), (60, 20)], 6):
        image[draw.disk(centre, radius)] += 8
    return image
