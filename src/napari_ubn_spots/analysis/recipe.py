"""The whole of an analysis as one value, which one settings file holds."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_serializer, model_validator

from ..settings import Positive, Settings
from .track_settings import TrackSettings

Channel = Annotated[int, Field(ge=0)]
NUCLEI = "nuclei"
"""The name of the nuclei among a recipe's detections. A spot channel's is `c0`, `c1` and so on."""
_OF_THE_IMAGE = ("axes", "spacing", "frame_interval")
_SHARED_WITH_NUCLEI = ("engine", "level", "seed")
_JOBS = ("nuclei", "spots", "colocalise")


def detection_name(channel: int) -> str:
    return f"c{channel}"


def channel_of(name: str) -> int:
    return int(name.removeprefix("c"))


class Recipe(Settings):
    """`Settings`, and what to do with an image's channels.

    Without `nuclei`, `spots` or `colocalise` it is a plain detection. With any of them, the fields of
    `Settings` are those of the spot channels, and the kind of spot is puncta unless it is given.

    Examples
    --------
    >>> recipe = Recipe(axes="CYX", nuclei=0, channels={2: Settings(kind="regions")})
    >>> {name: one.kind for name, one in recipe.detections((3, 512, 512)).items()}
    {'nuclei': 'regions', 'c1': 'puncta', 'c2': 'regions'}
    """

    nuclei: Channel | None = Field(
        default=None,
        title="Nuclei",
        description="Find nuclei in this channel, counted from 0, and count the spots in each.",
    )
    spots: tuple[Channel, ...] | None = Field(
        default=None,
        min_length=1,
        title="Spots",
        description="The channels whose spots are counted. By default, all but that of the nuclei.",
    )
    grow: Positive | None = Field(
        default=None,
        title="Grow by",
        description="Grow the nuclei into cells by this distance, in the unit of the pixel size.",
    )
    colocalise: tuple[Channel, Channel] | None = Field(
        default=None,
        title="Colocalise",
        description="Two channels: find which spots of the first have a partner in the second.",
    )
    shift: tuple[float, ...] | None = Field(
        default=None,
        title="Chromatic shift",
        description="How far the second of those channels lies from the first, in pixels along (z,) y and x.",
    )
    max_distance: Positive | None = Field(
        default=None,
        title="Greatest distance",
        description="How far apart partners can be, in the unit of the pixel size.",
    )
    track: bool = Field(
        default=False, title="Track", description="Link the spots of a time-lapse into tracks."
    )
    conditions: str | None = Field(
        default=None,
        title="Conditions",
        description="Where each image's condition comes from: 'folders', a pattern such as "
        "'{condition}_{replicate}_*', or a CSV table with the columns file, condition and replicate.",
    )
    control: str | None = Field(
        default=None, title="Control", description="The condition that the others are compared with."
    )
    tracking: TrackSettings = Field(default=TrackSettings(), description="How spots are linked.")
    nuclei_settings: Settings | None = Field(default=None, description="What differs for the nuclei.")
    channels: dict[Channel, Settings] = Field(default={}, description="What differs for each spot channel.")

    @model_validator(mode="before")
    @classmethod
    def _count_puncta_by_default(cls, values: Any) -> Any:
        has_job = isinstance(values, dict) and any(values.get(name) is not None for name in _JOBS)
        return {"kind": "puncta"} | values if has_job else values

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.grow and self.nuclei is None:
            raise ValueError("grow needs nuclei: say which channel they are in")
        if self.colocalise is None and (self.shift or self.max_distance):
            raise ValueError("shift and max_distance need colocalise: say which two channels to pair")
        if self.colocalise and self.colocalise[0] == self.colocalise[1]:
            raise ValueError(f"colocalise names channel {self.colocalise[0]} twice")
        if self.is_plain and (self.channels or self.nuclei_settings):
            raise ValueError("channels and nuclei_settings need nuclei, spots or colocalise")
        if not self.is_plain and self.channel is not None:
            raise ValueError(f"channel={self.channel} is for a plain detection: name spot channels in spots")
        return self

    @field_serializer("nuclei_settings")
    def _write_given(self, settings: Settings | None) -> dict[str, Any] | None:
        return (
            None if settings is None else settings.model_dump(mode="json", include=settings.model_fields_set)
        )

    @field_serializer("channels")
    def _write_channels(self, channels: dict[int, Settings]) -> dict[int, Any]:
        return {channel: self._write_given(settings) for channel, settings in channels.items()}

    @property
    def is_plain(self) -> bool:
        return all(getattr(self, name) is None for name in _JOBS)

    @property
    def settings(self) -> Settings:
        """The fields of `Settings` alone."""
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})

    def replace(self, **changes: Any) -> Self:
        """A copy with `changes`. A bad value raises a `ValueError` that names it."""
        super().replace(**changes)
        return self.model_validate(given_fields(self) | changes)  # so that a kind that nobody gave stays open

    def overridden(self, **changes: Any) -> Self:
        """As `replace`, but the changes also win over each spot channel's own settings."""
        channels = {
            channel: Settings(
                **{name: value for name, value in given_fields(own).items() if name not in changes}
            )
            for channel, own in self.channels.items()
        }
        return self.replace(**{"channels": channels} | changes)

    def detections(self, shape: tuple[int, ...]) -> dict[str, Settings]:
        """What to fit in an image of `shape`: plain settings for one channel each, by name."""
        from ..image.layout import read_layout  # here, so that the command's help needs no numpy

        layout = read_layout(shape, self.settings)
        count = layout.channels
        spots = list(dict.fromkeys([*(self.spots or ()), *(self.colocalise or ())]))
        if self.spots is None and (self.nuclei is not None or not spots):
            lit = min(count, 3) if "S" in layout.axes else count  # a fourth colour is transparency
            spots += [channel for channel in range(lit) if channel not in (self.nuclei, *spots)]
        last = max([*spots, self.nuclei or 0])
        if last >= count or not spots:
            need = f"channel {last}, counted from 0" if spots else "a channel of spots beside the nuclei"
            advice = "" if count > 1 else ". If one of its axes holds channels, name it C in axes"
            raise ValueError(
                f"the analysis needs {need}, but this image of shape {layout.shape} and axes {layout.axes} "
                f"has {count} channel{'s' * (count > 1)}{advice}"
            )
        found = {detection_name(channel): self.spot_settings(channel) for channel in sorted(spots)}
        return found if self.nuclei is None else {NUCLEI: self.nuclear_settings()} | found

    def settings_of(self, name: str) -> Settings:
        """Those of one of the `detections`."""
        return self.nuclear_settings() if name == NUCLEI else self.spot_settings(channel_of(name))

    def spot_settings(self, channel: int) -> Settings:
        held = {channel: self.held[channel]} if self.held and channel in self.held else None
        return self._for_channel(self.settings.replace(held=held), self.channels.get(channel), channel)

    def nuclear_settings(self) -> Settings:
        shared = Settings(**{name: getattr(self, name) for name in _SHARED_WITH_NUCLEI})
        return self._for_channel(shared, self.nuclei_settings, self.nuclei)

    def _for_channel(self, base: Settings, own: Settings | None, channel: int | None) -> Settings:
        of_the_image = {name: getattr(self, name) for name in _OF_THE_IMAGE}
        changes = given_fields(own) if own else {}
        if changes.get("kind", base.kind) != base.kind:  # a lesson is for one kind of spot
            changes.setdefault("lesson", None)
        return base.replace(**changes | of_the_image | {"channel": channel})

    def with_detections(self, detections: Mapping[str, Settings]) -> Self:
        """The recipe whose `detections` are these, such as settings that hold a calibration or a lesson."""
        bare = self.replace(nuclei_settings=None, channels={})
        own = {name: _difference(settings, bare.settings_of(name)) for name, settings in detections.items()}
        nuclei = own.pop(NUCLEI, self.nuclei_settings)
        channels = self.channels | {channel_of(name): settings for name, settings in own.items()}
        return self.replace(nuclei_settings=nuclei, channels=channels)


def given_fields(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in settings.model_fields_set}


def _difference(settings: Settings, base: Settings) -> Settings:
    names = set(Settings.model_fields) - {*_OF_THE_IMAGE, "channel"}
    return Settings(
        **{name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(base, name)}
    )
