"""Linking one channel's candidates, while learning from the movie what a link should look like.

A set of tracks is scored by its log odds: each spot's own, a cost for each start and end, and for each link
how much likelier its step is than a spot that lies there by chance. One matching over the whole movie
maximises that. A spot that is matched to itself is in no track.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ...compute.arrays import Array
from ...compute.parallel import parallel_map
from ...compute.progress import Progress
from ..track_settings import TrackSettings
from .drift import estimate_drift, find_jumps
from .matching import Pairs, best_matching, certainty, rough_probability
from .motion import Motion, Steps, histories
from .spots import Neighbours, Spots, successive

SURE = float(np.log(0.95 / 0.05))
"""The log odds above which a spot needs no support from other frames."""
_PASSES = 6
_SETTLED = 0.005  # the share of links that may still change in the last pass
_PARTNERS = 6  # considered for a spot in each later frame
_LEAST_GAIN = -3.0
_PAST_LEADS = (
    10  # times the future; if they were equal, two links at a crossing would undo each other on every pass
)
_SAMPLE = 2000  # links that the motion is fitted to
_BLOCK = 20_000  # spots whose partners are weighed at once


class Links(NamedTuple):
    track: Array
    """For each spot: the same positive number throughout a track, or 0 if the spot is not kept."""
    probability: Array
    """Of the link that leads to each spot, or NaN."""
    trackable: bool
    """Whether spots lie nearer to those of the next frame than chance would have it."""


@dataclass(frozen=True)
class _Habits:
    """What is learned from the movie."""

    motion: Motion
    reach: float
    shift: Array
    past: Array
    future: Array
    ending: float
    """The share of spots that end a track."""
    gaps: Array
    """The share of links that span 1, 2, ... frames."""
    flicker: float
    """The scale of a link's change in log intensity."""


class Linker:
    """`evidence` is each spot's log odds against the threshold, and `intensity` its net intensity.

    The spots are in order of time.
    """

    def __init__(self, spots: Spots, evidence: Array, intensity: Array, settings: TrackSettings) -> None:
        self._spots, self._evidence, self._settings = spots, evidence, settings
        self._likely = evidence >= 0
        self._dark, size = intensity < 0, np.nan_to_num(np.abs(intensity))
        self._brightness = np.log(np.maximum(size, 0.01 * np.median(size[self._likely]) + 1e-300))
        self._variety = max(np.sqrt(2) * _scale_of(self._brightness[self._likely]), 0.02)
        self._log_density = np.log(self._density())

    def link(self, progress: Progress) -> Links:
        (habits, trackable), count = self._first_guess(), len(self._evidence)
        following = np.full(count, -1)
        for done in range(_PASSES):
            part = progress.part(done / _PASSES, (done + 1) / _PASSES)
            pairs = self._pairs(habits, part)
            rough = rough_probability(pairs)
            chosen, is_link = best_matching(pairs, rough, part), pairs.row != pairs.column
            links, before, following = pairs.take(chosen & is_link), following, np.full(count, -1)
            following[links.row] = links.column
            track = self._tracks(links)
            if done == _PASSES - 1 or (following != before).sum() <= _SETTLED * len(links.row):
                break
            habits = self._learn(habits, pairs.take(is_link), rough[is_link], track)
        probability = np.full(count, np.nan)
        probability[links.column] = certainty(pairs, chosen)[is_link[chosen]]
        probability[track == 0] = np.nan
        lone = np.flatnonzero((track == 0) & (self._lone_odds(habits) >= 0))
        track[lone] = count + 1 + lone
        return Links(track, probability, trackable)

    def _density(self) -> Array:
        """Of the likely spots around each candidate, since spots crowd in cells."""
        spots, likely, around = self._spots, self._likely, 8
        radius = Neighbours(spots.t[likely], spots.position[likely]).nearest(spots.t, spots.position, around)[
            0
        ]
        ball = (np.pi if spots.dims == 2 else 4 / 3 * np.pi) * np.maximum(radius[:, -1], 1) ** spots.dims
        overall = likely.sum() / len(np.unique(spots.t[likely])) / spots.volume
        return np.asarray(np.maximum((around - 2) / ball, overall))

    def _first_guess(self) -> tuple[_Habits, bool]:
        """From how near each likely spot's nearest is in the next frame, and in its own."""
        spots = self._spots
        t, position = spots.t[self._likely], spots.position[self._likely]
        shift = find_jumps(t, position, spots.frames)
        position = position - shift[t]
        everyone, some = Neighbours(t, position), slice(None, None, 1 + len(t) // _BLOCK)
        onward = everyone.nearest(t[some] + 1, position[some], 1)[0][:, 0]
        beside = everyone.nearest(t[some], position[some], 2)[0][:, 1]
        nearer = (onward < beside)[np.isfinite(onward)]
        # In frames that have nothing to do with each other, the next frame's is the nearer half of the time.
        continuing = (2 * nearer.sum() + 2) / (len(nearer) + 2) - 1
        usual = float(np.median(onward[onward < beside])) if nearer.any() else 1.0
        step = self._settings.step or max(usual / np.sqrt(spots.dims - 2 / 3), 0.1)
        gaps, blank = 0.3 ** np.arange(self._settings.max_gap + 1), np.zeros((len(spots.t), 2 + spots.dims))
        ending = float(np.clip(1 - continuing, 0.1, 0.95))
        habits = _Habits(
            Motion(step, 60.0 if self._settings.step else 2.0),
            np.inf,
            shift,
            blank,
            blank,
            ending,
            gaps / gaps.sum(),
            self._variety,
        )
        return habits, continuing > 0.3

    def _steps(self, source: Array, target: Array, shift: Array) -> Steps:
        spots = self._spots
        start, end = spots.t[source], spots.t[target]
        move = spots.position[target] - spots.position[source] - shift[end] + shift[start]
        return Steps(move, (end - start).astype(float), spots.error[source] + spots.error[target])

    def _lone_odds(self, habits: _Habits) -> Array:
        """The log odds that a spot is real if no other frame shows it."""
        return np.asarray(self._evidence + max(2 * np.log(habits.ending), -SURE))

    def _pairs(self, habits: _Habits, progress: Progress) -> Pairs:
        spots, count = self._spots, len(self._evidence)
        # It costs nothing for a track to start or end with the movie.
        start, end = (np.where(spots.t == edge, 0, np.log(habits.ending)) for edge in (0, spots.frames - 1))
        unlinked = np.maximum(self._lone_odds(habits), 0) - (self._evidence + start + end)
        idle = np.flatnonzero(unlinked > 0)
        position = spots.position - habits.shift[spots.t]
        everyone, longest = Neighbours(spots.t, position), self._settings.max_step or np.inf

        def onward_from(first: int) -> list[tuple[Array, Array, Array]]:
            progress.step(first / count, "Linking the spots")
            rows, found = np.arange(first, min(first + _BLOCK, count)), []
            velocity = habits.motion.velocity(habits.past[rows])
            for frames, share in enumerate(habits.gaps, 1):
                expected, reach = position[rows] + frames * velocity, habits.reach * np.sqrt(frames)
                distance, partner = everyone.nearest(spots.t[rows] + frames, expected, _PARTNERS, reach)
                near = np.isfinite(distance)
                source, target = rows[np.nonzero(near)[0]], partner[near]
                steps = self._steps(source, target, habits.shift)
                gain = self._link_odds(source, target, steps, habits) - end[source] - start[target]
                gain += np.log(share * (1 - habits.ending))
                possible = (gain > _LEAST_GAIN) & (self._dark[source] == self._dark[target])
                possible &= np.linalg.norm(steps.move, axis=1) <= longest
                found.append((source[possible], target[possible], gain[possible]))
            return found

        links = chain.from_iterable(parallel_map(onward_from, range(0, count, _BLOCK)))
        row, column, gain = map(np.concatenate, zip((idle, idle, unlinked[idle]), *links, strict=True))
        return Pairs(row, column, gain, count)

    def _link_odds(self, source: Array, target: Array, steps: Steps, habits: _Habits) -> Array:
        """How much likelier `target` is as the sequel of `source` than as any other spot, as a log."""
        motion, change = habits.motion, self._brightness[target] - self._brightness[source]
        past, future = habits.past[source], habits.future[target]
        lead = (_PAST_LEADS * past[:, 0] + 0.1) / (_PAST_LEADS * past[:, 0] + future[:, 0] + 0.2)
        moved = lead * motion.log_density(steps, past) + (1 - lead) * motion.log_density(steps, future)
        alike = _log_student(change, habits.flicker) - _log_student(change, self._variety)
        return np.asarray(moved - self._log_density[target] + alike)

    def _tracks(self, links: Pairs) -> Array:
        """The track of each linked spot, and 0 for the rest."""
        graph = csr_array((np.ones(len(links.row), bool), (links.row, links.column)), shape=(links.size,) * 2)
        group = connected_components(graph, directed=False)[1]
        length, likely, sure = (
            np.bincount(group, votes) for votes in (None, self._likely, self._evidence >= SURE)
        )
        # Texture deceives in every frame alike, so a track also needs spots that pass by themselves.
        real = (length > 1) & ((sure > 0) | (likely >= 0.2 * length))
        return np.where(real[group], group + 1, 0)

    def _learn(self, habits: _Habits, links: Pairs, weight: Array, track: Array) -> _Habits:
        """`links` are all that are possible, and `weight` their probabilities."""
        spots, (source, target) = self._spots, successive(track, self._spots.t)
        if not len(source):
            return habits
        shift = estimate_drift(spots, track).shift
        past, future = histories(source, target, self._steps(source, target, shift), len(track))
        weight = weight * (self._likely[links.row] | (track[links.row] > 0))
        spans = np.bincount(spots.t[links.column] - spots.t[links.row] - 1, weight, len(habits.gaps))
        spans += 2 * 0.5 ** np.arange(len(spans))
        could_go_on = (self._likely | (track > 0)) & (spots.t < spots.frames - 1)
        ending = float(np.clip(1 - (weight.sum() + 1) / (could_go_on.sum() + 2), 0.005, 0.99))

        # Evenly spaced in their summed weight, so that each of the sample stands for as many links.
        size = int(np.clip(weight.sum(), 1, _SAMPLE))
        picked = np.searchsorted(weight.cumsum(), (np.arange(size) + 0.5) / size * weight.sum())
        source, target = links.row[picked], links.column[picked]
        steps, held = self._steps(source, target, shift), self._settings.step is not None
        motion = habits.motion.refitted(steps, past[source], future[target], held)
        change = self._brightness[target] - self._brightness[source]
        flicker = np.sqrt((size * _scale_of(change) ** 2 + 2 * self._variety**2) / (size + 2))
        return _Habits(
            motion=motion,
            reach=motion.reach(steps),
            shift=shift,
            past=past,
            future=future,
            ending=ending,
            gaps=spans / spans.sum(),
            flicker=min(flicker, self._variety),
        )


def _scale_of(values: Array) -> float:
    return float(1.48 * np.median(np.abs(values - np.median(values))))


def _log_student(values: Array, scale: float) -> Array:
    """With 3 degrees of freedom, but for a constant: spots that overlap for a moment look twice as bright."""
    return np.asarray(-np.log(scale) - 2 * np.log1p((values / scale) ** 2 / 3))
