"""Each image's condition and replicate: from its folders, from a pattern in its name, or from a table."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import Path, PurePosixPath

import pandas as pd

from ..files.tables import read_table

FOLDERS = "folders"
_NEEDED = ["condition", "file"]
_FIELDS = ("condition", "replicate")


def assign_conditions(table: pd.DataFrame, source: str | Path | pd.DataFrame | None = None) -> pd.DataFrame:
    """`table` with the columns `condition` and, if the source names them, `replicate`.

    Parameters
    ----------
    table
        Its column `file` holds each image's path within the experiment, as in a batch's tables.
    source
        `"folders"`, the default, reads `condition/image.tif` or `condition/replicate/image.tif`.
        A pattern such as `"{condition}_{replicate}_*"` is matched with the end of each path.
        A table, or a CSV file, has the columns `file`, `condition` and perhaps `replicate`.

    Examples
    --------
    >>> files = pd.DataFrame({"file": ["day1/wt_01.tif", "day1/ko_01.tif"]})
    >>> assign_conditions(files, "{replicate}/{condition}_*").to_numpy().tolist()
    [['day1/wt_01.tif', 'wt', 'day1'], ['day1/ko_01.tif', 'ko', 'day1']]
    """
    files = [str(name) for name in table["file"].unique()]
    if isinstance(source, pd.DataFrame):
        groups = _from_table(files, source)
    elif source is None or source == FOLDERS:
        groups = _from_folders(files)
    elif "{" in str(source):
        groups = _from_pattern(files, str(source))
    elif Path(source).is_file():
        groups = _from_table(files, read_table(source))
    else:
        raise ValueError(
            f"conditions={str(source)!r} is not {FOLDERS!r}, a pattern with {{condition}}, or a file"
        )
    groups = groups.map(lambda name: " ".join(name.split()))
    for field in groups.columns:
        names = groups[field].drop_duplicates().astype(str)
        if alike := list(names[names.str.casefold().duplicated(keep=False)]):
            raise ValueError(f"the {field}s {', '.join(alike)} differ only in letter case: rename one")
    known = groups.set_axis(files).reindex(table["file"].astype(str)).set_axis(table.index)
    return table.drop(columns=list(_FIELDS), errors="ignore").assign(
        **{name: known[name] for name in known.columns}
    )


def _from_folders(files: Sequence[str]) -> pd.DataFrame:
    folders = [PurePosixPath(name).parts[:-1] for name in files]
    shared = len(commonprefix(folders))  # noqa: RUF071 (these are whole names, not characters)
    if loose := [name for name, parts in zip(files, folders, strict=True) if len(parts) == shared]:
        raise ValueError(
            f"{_some(loose)} in no condition's subfolder. Give each condition a folder, or give the "
            "conditions as a pattern such as '{condition}_*', or as a table"
        )
    depth = min(min(map(len, folders), default=0) - shared, 2)
    if depth == 1 and (
        nested := [name for name, parts in zip(files, folders, strict=True) if parts[shared + 1 :]]
    ):
        raise ValueError(
            f"{_some(nested)} in a replicate's folder, and other images are not. Give every image one, or "
            "give the conditions as a pattern or a table"
        )
    return pd.DataFrame(
        [parts[shared : shared + depth] for parts in folders], columns=list(_FIELDS[: max(depth, 1)])
    )


def _from_pattern(files: Sequence[str], pattern: str) -> pd.DataFrame:
    fields = re.findall(r"\{(.*?)\}", pattern)
    if sorted(fields) not in (["condition"], ["condition", "replicate"]):
        raise ValueError(f"the pattern {pattern!r} must hold {{condition}} once, and may hold {{replicate}}")
    pieces = {"*": "[^/]*?"} | {f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in _FIELDS}
    body = "".join(pieces.get(part, re.escape(part)) for part in re.split(r"(\*|\{.*?\})", pattern))
    expression = re.compile(rf"(?:^|/){body}(?:(?:\.ome)?\.\w+)?$")
    found = [expression.search(name) for name in files]
    if missed := [name for name, match in zip(files, found, strict=True) if not match]:
        raise ValueError(f"{_some(missed)} not named like {pattern!r}")
    return pd.DataFrame([match.groupdict() for match in found if match], columns=sorted(fields))


def _from_table(files: Sequence[str], sheet: pd.DataFrame) -> pd.DataFrame:
    sheet = sheet.rename(columns=lambda name: str(name).strip().casefold())
    if sorted(name for name in sheet.columns if name in ("file", *_FIELDS)) not in (
        _NEEDED,
        [*_NEEDED, "replicate"],
    ):
        raise ValueError(
            "a table of conditions needs one column each for file and condition, "
            f"but has {', '.join(sheet.columns)}"
        )
    sheet = sheet[[name for name in ("file", *_FIELDS) if name in sheet]].fillna("").astype(str)
    sheet = sheet.apply(lambda column: column.str.strip()).query("file != ''").drop_duplicates()
    sheet = sheet.set_index(sheet.pop("file").str.replace("\\", "/"))
    if twice := list(sheet.index[sheet.index.duplicated()]):
        raise ValueError(f"{_some(twice)} listed twice, differently: name each file with its folder")
    if "replicate" in sheet and (sheet["replicate"] == "").all():
        del sheet["replicate"]
    listed = set(sheet.index[(sheet != "").all(axis=1)])
    spellings = [(name, PurePosixPath(name).name, PurePosixPath(name).stem) for name in files]
    keys = pd.Series([next((one for one in ways if one in listed), "") for ways in spellings], list(files))
    if missed := list(keys.index[keys == ""]):
        raise ValueError(f"{_some(missed)} without a {' or '.join(sheet.columns)} in the table of conditions")
    if alike := list(keys.index[keys.duplicated(keep=False)]):
        raise ValueError(f"{_some(alike)} under one name in the table of conditions: give the folders too")
    return pd.DataFrame(sheet.loc[list(keys)])


def _some(names: Sequence[str]) -> str:
    """The start of a sentence about files."""
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} {'is' if len(names) == 1 else 'are'}"
