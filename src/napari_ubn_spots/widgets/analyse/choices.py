"""The top of the dock: what each channel holds, what to count in, and which channels to pair."""

import re
from itertools import permutations
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...analysis.recipe import NUCLEI, Recipe, detection_name
from ...settings import Settings
from ..common.controls import Rows, choice, folded, stack
from ..common.form import SettingsForm
from ..common.running import Note
from ..detect.layers import users_layers
from ..detect.results import ViewerResults
from ..detect.source import describe_source
from .channels import Channel, read_channels

UNUSED = "not used"
_ROLES = (NUCLEI, "puncta", "regions", UNUSED)
_NUCLEAR_STAIN = re.compile("dapi|hoechst|nucl|draq|h2b|blue", re.IGNORECASE)
_OF_THE_IMAGE, _OF_PAIRS = ("axes", "spacing"), ("shift", "max_distance")
_ALWAYS = (*_OF_THE_IMAGE, "nuclei", "spots", "colocalise", "conditions", "control")
_LOADED = ("spacing", "grow", "conditions", "control", *_OF_PAIRS)
_LONGEST_NAME = 22


class Choices(QWidget):
    changed = Signal()

    def __init__(self, viewer: Any, results: ViewerResults) -> None:
        super().__init__()
        self._viewer, self._results = viewer, results
        self.channels: dict[int, Channel] = {}
        self.roles: dict[int, ComboBox] = {}
        self.loaded: Recipe | None = None
        """A recipe from a file, whose settings the next Run fits with."""
        self._carried: dict[str, Any] = {}  # what a loaded recipe holds that has no control here
        self._problem, self._is_guessing = "", True
        self.form, self.reading = SettingsForm(Recipe, self), Note()
        self.image = choice(
            lambda: users_layers(viewer, Image),
            label="Image",
            tooltip="A layer with several channels, or one of an image's layers.",
        )
        self.cells = choice(
            self._cell_choices,
            label="Count in",
            tooltip="The nuclei, or the cells of a Labels layer, such as Cellpose's or the spots of a run.",
        )
        self.pair = choice(
            self._pair_choices,
            label="Colocalise",
            tooltip="Find which spots of the first channel have a partner in the second.",
        )
        self._role_rows, self._jobs = Rows(), Rows(self.cells, self.form["grow"], self.pair)
        self._more = Rows(*(self.form[name] for name in (*_OF_THE_IMAGE, *_OF_PAIRS)))
        self.more_fold = folded("More settings", self._more)
        self._layout = stack(
            self, Rows(self.image), self.reading, self._role_rows, self._jobs, self.more_fold
        )
        self.image.changed.connect(self._read)
        self.form.changed.connect(lambda name: self._read() if name in _OF_THE_IMAGE else self.changed.emit())
        self.cells.changed.connect(self.settle)
        self.pair.changed.connect(self.settle)

    def reset_choices(self) -> None:
        with self.image.changed.blocked():
            self.image.reset_choices()
        self._read()

    @property
    def are_layers(self) -> bool:
        """Whether each channel is a layer of its own."""
        return all(channel.source.settings.channel is None for channel in self.channels.values())

    def used(self) -> dict[str, Channel]:
        """The channel of each detection, by the recipe's names."""
        return {
            NUCLEI if role.value == NUCLEI else detection_name(c): self.channels[c]
            for c, role in self.roles.items()
            if role.value != UNUSED
        }

    def recipe(self) -> Recipe:
        """What the controls say. Raises a `ValueError` that tells the user what is in the way."""
        if self._problem:
            raise ValueError(self._problem)
        spots, nuclei = self._with_role("puncta", "regions"), self._with_role(NUCLEI)
        if not spots:
            raise ValueError("Say which channel holds the spots: puncta or regions.")
        self.form.show(spots=tuple(spots), nuclei=nuclei[0] if nuclei else None, colocalise=self.pair.value)
        names = [*_ALWAYS, *(_OF_PAIRS if self.pair.value else ()), *["grow"] * self._can_grow]
        recipe = self.form.settings(*names).replace(**self._carried)
        detections = {NUCLEI: self._settings(nuclei[0], "regions")} if nuclei else {}
        detections |= {detection_name(c): self._settings(c, self.roles[c].value) for c in spots}
        return recipe.with_detections(detections)

    def _settings(self, c: int, kind: str) -> Settings:
        """A channel's own: from a loaded recipe, or as the user left its result, or else the defaults."""
        shown, loaded, known = self.channels[c].shown_in(self._results), self.loaded, []
        if loaded is not None:
            known.append(loaded.nuclear_settings() if c == loaded.nuclei else loaded.spot_settings(c))
        if shown is not None:
            own = shown.result.settings
            is_alone = self.are_layers and own.held and len(own.held) == 1
            known.append(
                own.replace(held=dict.fromkeys([c], *own.held.values())) if is_alone and own.held else own
            )
        return next((one for one in known if one.kind == kind), Settings().replace(kind=kind))

    def load(self, recipe: Recipe) -> None:
        if recipe.is_plain:
            raise ValueError("These are the settings of one detection: load them in Detect spots.")
        if recipe.axes and len(recipe.axes) == getattr(self.image.value, "ndim", 0):
            self.form["axes"].value = recipe.axes
        shape = (max(self.channels, default=0) + 1, 2, 2)
        detections = recipe.replace(axes="CYX", spacing=None).detections(shape)
        self.form.show(**{name: getattr(recipe, name) for name in _LOADED})
        self._carried = {name: getattr(recipe, name) for name in ("track", "tracking", "frame_interval")}
        self._read()
        wanted = {one.channel: NUCLEI if name == NUCLEI else one.kind for name, one in detections.items()}
        for c, role in self.roles.items():
            role.value = wanted.get(c, UNUSED)
        self.loaded, self.pair.value = recipe, recipe.colocalise
        self.settle()

    @property
    def _can_grow(self) -> bool:
        return bool(self._with_role(NUCLEI)) and self.cells.value is None

    def _with_role(self, *wanted: str) -> list[int]:
        return [c for c, role in self.roles.items() if role.value in wanted]

    def _cell_choices(self) -> list[tuple[str, Any]]:
        own = [channel.shown_in(self._results) for channel in self.used().values()]
        layers = users_layers(self._viewer, Labels, Shapes)
        others = [pair for pair in layers if (self._results.showing(pair[1]) or pair) not in own]
        return [("nuclei" if self._with_role(NUCLEI) else "whole image", None), *others]

    def _pair_choices(self) -> list[tuple[str, Any]]:
        pairs = permutations(self._with_role("puncta", "regions"), 2)
        return [("no", None), *((f"channel {a} with {b}", (a, b)) for a, b in pairs)]

    def _read(self) -> None:
        before, self.channels, self._problem = self.channels, {}, ""
        try:
            if self.image.value is None:
                raise ValueError("Open an image first.")
            self.channels = read_channels(self._viewer, self.image.value, self._typed())
        except ValueError as error:
            self._problem = str(error)
            if self.image.value is not None:
                self.more_fold.expand(animate=False)
        first = next(iter(self.channels.values()), None)
        self.reading.say(describe_source(first.source) if first else "")
        unit = (first.source.unit if first else None) or "pixels"
        self.form["grow"].native.setPlaceholderText(f"a distance in {unit}, or none")
        if before.keys() != self.channels.keys():
            self._is_guessing = True
        if _identities(before) != _identities(self.channels):
            self._offer_roles()
        if self._is_guessing:
            self._guess()
        self._announce()

    def _typed(self) -> Settings:
        """The axes and the pixel size that the user typed, here or for an earlier run."""
        typed = self.form.settings(*_OF_THE_IMAGE).settings
        for shown in self._results.made_from(self.image.value):
            if (source := shown.link.source) is not None:
                spacing = source.settings.spacing if source.spacing_is_typed else None
                typed = typed.replace(
                    axes=typed.axes or source.settings.axes, spacing=typed.spacing or spacing
                )
        return typed

    def _offer_roles(self) -> None:
        """A row for each channel. What the user said holds for the next image with as many."""
        values = dict.fromkeys(self.channels, UNUSED) | {c: role.value for c, role in self.roles.items()}
        self.roles = {}
        for c, channel in self.channels.items():
            name = channel.name if len(channel.name) <= _LONGEST_NAME else "…" + channel.name[-_LONGEST_NAME:]
            label = f"{c}: {name}" if name else f"Channel {c}"
            self.roles[c] = ComboBox(
                choices=_ROLES, value=values[c], label=label, tooltip="What this channel holds."
            )
            self.roles[c].changed.connect(lambda _, c=c: self._on_role_chosen(c))
        old, self._role_rows = self._role_rows, Rows(*self.roles.values())
        self._layout.replaceWidget(old, self._role_rows)
        old.hide()
        old.deleteLater()

    def _guess(self) -> None:
        """Nuclei are in a channel that is named like a stain, or else in the first, if no cells are given."""
        shown = {c: channel.shown_in(self._results) for c, channel in self.channels.items()}
        roles: dict[int, str] = {c: one.result.settings.kind if one else "puncta" for c, one in shown.items()}
        given = [one for _, one in users_layers(self._viewer, Labels) if not self._results.showing(one)]
        stained = [c for c in roles if _NUCLEAR_STAIN.search(_own_part(self.channels[c], self.channels))]
        outlined = [c for c, role in roles.items() if role == "regions"]
        first = [c for c in roles if shown[c] is None and not given]
        nuclei = (stained or outlined or first)[: len(roles) > 1]
        for c, role in (roles | dict.fromkeys(nuclei, NUCLEI)).items():
            _set(self.roles[c], role)
        self._reset_jobs()
        _set(self.cells, given[-1] if given and not nuclei else None)
        _set(self.pair, None)
        self._suggest_pair()

    def _suggest_pair(self) -> None:
        """Without nuclei, there is little else to do with two channels than to pair them."""
        if not self._with_role(NUCLEI) and len(self.pair.choices) == 3 and not self.pair.value:
            _set(self.pair, self.pair.choices[1])

    def _on_role_chosen(self, chosen: int) -> None:
        for c in self._with_role(NUCLEI):
            if c != chosen and self.roles[chosen].value == NUCLEI:
                _set(self.roles[c], "puncta")
        self._reset_jobs()
        self._suggest_pair()
        self.settle()

    def settle(self) -> None:
        """The choices are the user's now, and no new layer changes them."""
        self._is_guessing = False
        self._announce()

    def _reset_jobs(self) -> None:
        for control in (self.cells, self.pair):
            with control.changed.blocked():
                control.reset_choices()

    def _announce(self) -> None:
        self._reset_jobs()
        self._jobs.offer(self.form["grow"], self._can_grow)
        self._jobs.offer(self.pair, len(self.pair.choices) > 1)
        for name in _OF_PAIRS:
            self._more.offer(self.form[name], bool(self.pair.value))
        self.changed.emit()


def _set(control: ComboBox, value: Any) -> None:
    with control.changed.blocked():
        control.value = value


def _identities(channels: dict[int, Channel]) -> list[tuple[int, str, int]]:
    return [(c, channel.name, id(channel.source.layer)) for c, channel in channels.items()]


def _own_part(channel: Channel, channels: dict[int, Channel]) -> str:
    """A channel's name without the words that all have, which are the file's."""
    shared = set.intersection(*(set(other.name.split()) for other in channels.values()))
    return " ".join(word for word in channel.name.split() if word not in shared)
