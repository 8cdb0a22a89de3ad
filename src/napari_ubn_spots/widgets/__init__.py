"""The napari interface: the only code that imports napari, magicgui or Qt."""
