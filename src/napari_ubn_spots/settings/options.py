"""Every setting of spot detection, once: its default, its range and its help."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from .calibration import Calibration
from .lesson import Lesson
from .noise import NoiseModel
from .record import Positive, Record

Engine = Literal["builtin", "stan"]
SPOT_LIMITS = ("min_size", "max_size", "min_brightness", "max_brightness")
LIMITS = ("min_probability", *SPOT_LIMITS, "lesson")
"""The settings that never refit."""
CHOSEN = ("noise", "smoothing", "edge_cost", "spot_width")
"""The settings that a fit chooses if they are not given."""


class Settings(Record):
    """What `detect_spots`, the widget and the command line accept. `None` means "from the image".

    Each field's description says what it does. `replace` gives a changed copy.

    Examples
    --------
    >>> Settings(kind="puncta").replace(min_probability=0.9).min_probability
    0.9
    """

    kind: Literal["regions", "puncta"] = Field(
        default="regions",
        title="Kind of spot",
        description="Regions have an outline, like nuclei. Puncta are points of light, like FISH spots.",
    )
    polarity: Literal["bright", "dark", "both"] = Field(
        default="bright",
        title="Polarity",
        description="Whether spots are brighter or darker than their background.",
    )
    min_probability: float = Field(
        default=0.5,
        ge=0,
        le=1,
        title="Least probability",
        description="Keep a spot if it is at least this likely to be real. Never refits.",
    )
    min_size: int | None = Field(
        default=None,
        ge=1,
        title="Least size",
        description="Drop spots of fewer pixels or voxels. Never refits.",
    )
    max_size: int | None = Field(
        default=None,
        ge=1,
        title="Greatest size",
        description="Drop spots of more pixels or voxels. Never refits.",
    )
    min_brightness: Positive | None = Field(
        default=None,
        title="Least brightness",
        description="Drop spots that stand out less from their background, in the image's units. "
        "Never refits.",
    )
    max_brightness: Positive | None = Field(
        default=None,
        title="Greatest brightness",
        description="Drop spots that stand out more from their background, in the image's units. "
        "Never refits.",
    )
    axes: str | None = Field(
        default=None,
        title="Axes",
        description="One letter for each axis: T (time), C (channel), Z, Y, X or S (RGB), such as TZCYX.",
    )
    spacing: tuple[Positive, ...] | None = Field(
        default=None,
        title="Pixel size",
        description="The pixel size on each spatial axis, in the image's axis order.",
    )
    frame_interval: Positive | None = Field(
        default=None, title="Frame interval", description="The time from one frame to the next, in seconds."
    )
    channel: int | None = Field(
        default=None,
        ge=0,
        title="Channel",
        description="Fit only this channel or RGB colour, counted from 0. Otherwise every channel is "
        "fitted alone, and RGB by its luminance.",
    )
    engine: Literal[Engine, "article"] = Field(
        default="builtin",
        title="Engine",
        description="builtin is fast and needs no compiler. stan fits the same model with CmdStan's ADVI. "
        "article is the model as published, which learns its own smoothing, and is far slower.",
    )
    level: float = Field(
        default=0.95,
        gt=0,
        lt=1,
        title="Interval level",
        description="The probability that each credible interval holds.",
    )
    smoothing: float | None = Field(
        default=None,
        ge=0.1,
        le=50,
        title="Smoothing",
        description="About how many pixels the smoothing reaches. The model's s is its inverse.",
    )
    edge_cost: float | None = Field(
        default=None,
        ge=-5,
        le=50,
        title="Edge cost",
        description="The cost of an edge between two pixels. Lower keeps fainter edges, and more noise.",
    )
    u: Positive | None = Field(
        default=None,
        title="u",
        description="The pedestal of the UBN density, in place of the edge cost. The article uses 0.1.",
    )
    noise: Positive | NoiseModel | None = Field(
        default=None, title="Noise", description="The noise's standard deviation in the image's units."
    )
    spot_width: tuple[Positive, ...] | None = Field(
        default=None,
        title="Spot width",
        description="For puncta, the Gaussian SD in pixels: one value, or one for each spatial axis.",
    )
    seed: int = Field(default=0, ge=0, lt=2**31, title="Seed", description="The seed of the Stan engines.")
    held: dict[int, Calibration] | None = Field(
        default=None,
        description="For each channel, all that an earlier fit learned. Nothing is learned again.",
    )
    lesson: Lesson | None = Field(
        default=None, description="What a `Teacher` has learned from your answers. Never refits."
    )

    @field_validator("spacing", "spot_width", mode="before")
    @classmethod
    def _accept_one_number(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.u is not None and self.edge_cost is not None:
            raise ValueError("give u or edge_cost, not both: each sets the other")
        if self.lesson is not None and self.lesson.kind != self.kind:
            raise ValueError(f"the lesson was taught on {self.lesson.kind}, but kind is {self.kind!r}")
        for name in ("size", "brightness"):
            least, most = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if least and most and least > most:
                raise ValueError(f"min_{name}={least} is above max_{name}={most}")
        return self


def fit_settings(settings: Settings) -> Settings:
    """`settings` with the defaults for those that never refit, to compare what two fits depend on."""
    return settings.replace(**{name: Settings.model_fields[name].default for name in LIMITS})
