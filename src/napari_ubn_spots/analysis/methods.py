"""A paragraph for a paper's methods: what was done, by which version and with which settings."""

from importlib.metadata import version

from ..settings import Settings
from .conditions import Comparison
from .recipe import Recipe

_SAID_OTHERWISE = {
    "kind",
    "polarity",
    "min_probability",
    "axes",
    "channel",
    "level",
    "spacing",
    "frame_interval",
}


def methods_paragraph(
    recipe: Recipe | None,
    comparison: Comparison | None = None,
    *,
    unit: str | None = None,
    given_cells: bool = False,
) -> str:
    """Describe an analysis in plain text.

    `unit` is that of the pixel size, and `given_cells` says that cells came from label images.

    Examples
    --------
    >>> methods_paragraph(Recipe(nuclei=0, spots=[1])).split(". ")[2]
    'Bright puncta in channel 1 were kept if their probability was at least 0.5'
    """
    sentences = [f"Images were analysed with napari-ubn-spots {version('napari-ubn-spots')}."]
    sentences += _measuring(recipe, unit, given_cells) if recipe else []
    return " ".join(sentences + (_statistics(comparison) if comparison else []))


def _measuring(recipe: Recipe, unit: str | None, given_cells: bool) -> list[str]:
    sentences = []
    unit = unit or ("units of the pixel size" if recipe.spacing else "pixels")
    if recipe.nuclei is not None:
        sentences.append(_detection("Nuclei", recipe.nuclear_settings()))
    channels = dict.fromkeys([*(recipe.spots or ()), *(recipe.colocalise or ()), *recipe.channels])
    for settings in [recipe.spot_settings(channel) for channel in channels] or [recipe.settings]:
        polarity = "Bright and dark" if settings.polarity == "both" else settings.polarity.capitalize()
        sentences.append(_detection(f"{polarity} {settings.kind}", settings))
    if given_cells or recipe.nuclei is not None:
        cell = "cell of a label image" if given_cells else "nucleus"
        grown = f", grown by {recipe.grow:g} {unit}," if recipe.grow else ""
        sentences.append(f"Each spot was counted in the {cell}{grown} under its centre.")
    if recipe.colocalise:
        shift = f" after a shift of {recipe.shift} pixels" if recipe.shift else ""
        limit = f" within {recipe.max_distance:g} {unit}" if recipe.max_distance else ""
        sentences.append(
            "The share of the spots of channel {} with a partner in channel {}".format(*recipe.colocalise)
            + f"{limit}{shift} was estimated with a Bayesian mixture of true pairs and chance neighbours."
        )
    if recipe.track:
        given = ", ".join(f"{name}={value}" for name, value in recipe.tracking if value is not None)
        sentences.append(f"Spots were linked into tracks ({given}).")
    return sentences


def _detection(what: str, settings: Settings) -> str:
    changed = {
        name: value
        for name, field in Settings.typed_fields().items()
        if name not in _SAID_OTHERWISE and (value := getattr(settings, name)) != field.default
    }
    details = [
        f"{name}={value}"
        for name, value in changed.items()
        if not settings.held or name.startswith(("min", "max", "engine"))
    ]
    details += ["one calibration for all images"] * bool(settings.held)
    details += ["taught with examples"] * bool(settings.lesson)
    where = "" if settings.channel is None else f" in channel {settings.channel}"
    rest = f" ({', '.join(details)})" if details else ""
    return f"{what}{where} were kept if their probability was at least {settings.min_probability:g}{rest}."


def _statistics(comparison: Comparison) -> list[str]:
    effects = comparison.effects
    nested = bool((effects["images"] > effects["replicates"]).any())
    levels = "replicates and of images within them" if nested else "replicates"
    sizes = "; ".join(f"{name}: {', '.join(comparison.sizes(name))}" for name in effects.index)
    return [
        f"Conditions were compared in {comparison.title} with a Bayesian hierarchical model on the log "
        f"scale, with overdispersion and random effects of {levels}"
        + ", paired by replicate" * comparison.is_paired
        + f" ({sizes}).",
        f"Intervals are central {100 * comparison.level:g}% credible intervals.",
        *comparison.notes,
    ]
