"""The examples in the package's docstrings run as tests, each in an empty folder."""

import pytest

# These need a screen or an extra, and have tests of their own.
collect_ignore = ["src/napari_ubn_spots/widgets", "src/napari_ubn_spots/files/vendor"]


@pytest.fixture(autouse=True)
def _empty_folder_for_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
