"""Numbers in a written table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from napari_ubn_spots.files import tables


@given(st.lists(st.floats(), max_size=12))
@example([np.nan, np.inf, -np.inf, 5e-324, 1e300, -0.0, 3.0, 1 / 3])
def test_floats_are_read_back_exactly_across_blocks_of_rows(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    table = pd.DataFrame({"µm": np.array(values, float), "row": np.arange(len(values))})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_ROWS_AT_ONCE", 5)
        tables.write_table(table, path)
    read = pd.read_csv(path, float_precision="round_trip", dtype=table.dtypes.to_dict())
    pd.testing.assert_frame_equal(read, table, check_exact=True)
    assert path.read_text("utf-8").count("\ufeff") == 1 and "N" not in path.read_text("utf-8")
