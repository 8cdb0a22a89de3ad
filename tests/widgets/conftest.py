import pytest


@pytest.fixture
def viewer(make_napari_viewer):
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
            monkeypatch.setattr(f"napari_ubn_spots.widgets.dialogs.{question}", lambda *_: path)

    return choose
