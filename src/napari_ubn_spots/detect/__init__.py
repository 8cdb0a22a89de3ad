"""Running a detection: on one frame, on an array, and in chunks on dask."""
