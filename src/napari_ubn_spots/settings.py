"""Every setting of spot detection, once: its default, its range and its help."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

Positive = Annotated[float, Field(gt=0)]
Engine = Literal["builtin", "stan"]
LIMITS = ("min_probability", "min_size", "max_size")
"""The settings that never refit."""


class Record(BaseModel):
    """Immutable, validated values that round-trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with `changes`. A bad value raises a `ValueError` that names it."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            problems = {
                problem["loc"][:1]: f"{problem['loc'][0]}={problem['input']!r}: {problem['msg']}"
                if problem["loc"]
                else problem["msg"].removeprefix("Value error, ")
                for problem in reversed(error.errors())
            }
            raise ValueError("; ".join(problems.values())) from None


class NoiseModel(Record):
    """Noise in the image's units: its variance is `sd**2 + gain * (signal - level)`."""

    sd: Positive
    level: float = 0.0
    gain: float = Field(default=0.0, ge=0)
    correlation: float = Field(default=1.0, ge=1)
    """How many neighbouring pixels share one independent noise value."""
    zero_is_padding: bool = False
    """Whether zeros joined to the image's border are missing data."""


class Settings(Record):
    """What `detect_spots`, the widget and the command line accept. `None` means "from the image"."""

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
    channel: int | None = Field(
        default=None,
        ge=0,
        title="Channel",
        description="Fit only this channel or RGB colour, counted from 0. Otherwise every channel is "
        "fitted alone, and RGB by its luminance.",
    )
    engine: Engine = Field(
        default="builtin",
        title="Engine",
        description="builtin is fast and needs no compiler. stan fits the same model with CmdStan's ADVI.",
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
    seed: int = Field(default=0, ge=0, lt=2**31, title="Seed", description="The seed of the Stan engine.")

    @field_validator("spacing", "spot_width", mode="before")
    @classmethod
    def _accept_one_number(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.u is not None and self.edge_cost is not None:
            raise ValueError("give u or edge_cost, not both: each sets the other")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError(f"min_size={self.min_size} is above max_size={self.max_size}")
        return self


def fit_settings(settings: Settings) -> Settings:
    """`settings` with the defaults for those that never refit, to compare what two fits depend on."""
    return settings.replace(**{name: Settings.model_fields[name].default for name in LIMITS})


class Calibration(Record):
    """All that a fit learns from a frame as a whole. With it, any crop gets the frame's own result."""

    noise: NoiseModel
    smoothing: float
    edge_cost: float
    saturation: float | None = None
    """The value at which the detector clips, if any pixel reaches it."""
    spot_width: tuple[float, float, float] | None = None
    """For puncta, the Gaussian SD in z, y and x; 0 in z for a plane."""
    learned: dict[str, float] = {}
    """Further figures that the kind of spot estimates, by name."""
