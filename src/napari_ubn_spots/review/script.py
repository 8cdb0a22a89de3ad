"""The Python code that gives a result again."""

from ..result import ACCEPTED, REJECTED, SpotResult
from ..settings import NoiseModel


def as_python(result: SpotResult, image: str, mask: str = "mask") -> str:
    """A call of `detect_spots` with the result's settings. `image` and `mask` are Python expressions."""
    settings = result.settings
    values = dict(settings) | settings.model_dump(include={"held", "lesson"})
    arguments = [image] + [
        f"{name}={value!r}"
        for name, value in values.items()
        if value != type(settings).model_fields[name].default
    ]
    if result.mask is not None:
        arguments.append(f"mask={mask}")
    names = ["NoiseModel"] * isinstance(settings.noise, NoiseModel) + ["detect_spots"]
    names += ["read_image"] * image.startswith("read_image(")
    lines = [f"from napari_ubn_spots import {', '.join(names)}", "", "result = detect_spots("]
    lines += [f"    {argument}," for argument in arguments] + [")"]
    if decided := result.candidate_table["decision"].isin([ACCEPTED, REJECTED]).sum():
        lines.append(f"# Not repeated: the review of {decided} spots. Save the result to keep it.")
    return "\n".join(lines) + "\n"
