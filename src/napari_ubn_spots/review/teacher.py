"""Teaching the detector what this user calls a spot, with a few answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from ..compute.arrays import Floats, Mask
from ..result import ACCEPTED, REJECTED, UNDECIDED, SpotResult
from ..result.selection import noise_by_row
from ..scoring.lesson import FEATURES, lesson_features, scorer_digest, taught_odds
from ..scoring.lesson_fit import flattening, learn, worth_of_asking
from ..settings import Lesson
from .session import Review

# Prior SDs in log odds: of the intercept, and of each feature's weight for one SD among the candidates.
_INTERCEPT_SD, _SLOPE_SD, _FEATURE_SD = 2.2, 0.5, 0.5
_LEAST_SPREAD = 0.1  # a feature that hardly varies here must not get a weight that is huge elsewhere
_SETTLED = 0.02  # of the spots
_FEWEST_ANSWERS = 10


@dataclass(frozen=True)
class _Candidates:
    """The features of one result's candidates. Only an edit changes them."""

    pixels: object
    features: Floats


class Teacher:
    """Asks about the candidates that would teach most, and corrects all probabilities by the answers.

    Nothing is fitted again. Spots that were already accepted or rejected count as answers. If the results
    carry a lesson, it is taken to hold those, and teaching goes on from it.

    Parameters
    ----------
    results
        One result or several, of one kind. They are not changed.

    Attributes
    ----------
    lesson
        What the answers have taught, for `detect_spots(image, lesson=...)`. `None` before the first.

    Examples
    --------
    This user wants only the brighter row of spots:

    >>> from napari_ubn_spots import detect_spots
    >>> from scipy.ndimage import gaussian_filter
    >>> image = np.zeros((64, 400))
    >>> image[16, 10::20], image[48, 10::20] = 560, 60
    >>> image = gaussian_filter(image, 1.5) + np.random.default_rng(0).normal(size=image.shape)
    >>> teacher = Teacher([detect_spots(image, kind="puncta")])
    >>> for _ in range(20):
    ...     index, label = teacher.ask()
    ...     row = teacher.results[index].candidate_table.set_index("label").loc[label]
    ...     teacher.answer(index, label, abs(row["y"] - 16) < 2 and row["brightness"] > 15)
    >>> len(detect_spots(image, kind="puncta", lesson=teacher.lesson).table)
    20
    """

    def __init__(self, results: SpotResult | Sequence[SpotResult | Review]) -> None:
        given = [results] if isinstance(results, SpotResult) else list(results)
        self._reviews = [one if isinstance(one, Review) else Review(one) for one in given]
        kinds = sorted({review.result.settings.kind for review in self._reviews})
        if len(kinds) != 1:
            raise ValueError(f"teaching needs results of one kind, but got {' and '.join(kinds) or 'none'}")
        (self._kind,) = kinds
        lessons = (review.result.settings.lesson for review in self._reviews)
        self._start = next(filter(None, lessons), None)
        self._taught_before = [set(_answers(one).index) if self._start else set() for one in self._reviews]
        self._candidates: dict[int, _Candidates] = {}
        self._asked: list[int] = []
        self._choose_scales()
        self.learn()

    @property
    def results(self) -> list[SpotResult]:
        """The same fits and labels with the lesson's probabilities, and the answers as their decisions."""
        for review in self._reviews:
            if review.result.settings.lesson != self.lesson:
                review.select(lesson=self.lesson)
        return [review.result for review in self._reviews]

    @property
    def is_settled(self) -> bool:
        """Whether more answers would change little: hardly any spot may still change sides."""
        answers = self.lesson.answers if self.lesson else 0
        return answers >= _FEWEST_ANSWERS and self._may_change <= _SETTLED * self._spots + 1

    def ask(self, skip: Sequence[tuple[int, int]] = ()) -> tuple[int, int] | None:
        """The index of a result and the label of its candidate whose answer would teach most.

        `None` if none is left but those in `skip`.
        """
        best = np.argsort(-self._worth, kind="stable")[: len(skip) + 1]
        questions = ((int(index), int(label)) for index, label in self._open[best])
        return next((question for question in questions if question not in skip), None)

    def answer(self, index: int, label: int, real: bool) -> None:
        """Say whether a candidate of `results[index]` is one real spot. Any candidate may be answered."""
        if not 0 <= index < len(self._reviews):
            raise ValueError(f"there is no result {index}: the teacher has {len(self._reviews)}")
        self._reviews[index].decide([label], ACCEPTED if real else REJECTED)
        self._asked.append(index)
        self.learn()

    def undo(self) -> None:
        """Take back the last answer."""
        if self._asked:
            self._reviews[self._asked.pop()].undo()
            self.learn()

    def learn(self) -> None:
        """Learn from all decisions and edits so far. `answer` and `undo` call it."""
        features, real = self._examples()
        inputs, offsets = self._inputs(features), self._sharpening * self._start_odds(features)
        self._belief = learn(inputs, offsets, real, self._prior_sd)
        self._look_ahead()
        self.lesson = self._as_lesson(len(real)) if len(real) else self._start

    def _features(self, index: int) -> Floats:
        result, known = self._reviews[index].result, self._candidates.get(index)
        if known is None or known.pixels is not result.candidates:
            known = _Candidates(result.candidates, _features_of(result.candidate_table, result))
            self._candidates[index] = known
        return known.features

    def _examples(self) -> tuple[Floats, Mask]:
        features: list[Floats] = [np.empty((0, len(FEATURES)))]
        real = [np.empty(0, bool)]
        for review, old in zip(self._reviews, self._taught_before, strict=True):
            if len(answers := _answers(review)):
                answers = answers[~answers.index.isin(old)]
                features.append(_features_of(answers, review.result))
                real.append((answers["decision"] == ACCEPTED).to_numpy(bool))
        return np.concatenate(features), np.concatenate(real)

    def _start_odds(self, features: Floats) -> Floats:
        return taught_odds(self._start, features) if self._start else features[:, 0]

    def _choose_scales(self) -> None:
        """Features are standardised over the candidates that matter, so that hopeless ones do not count."""
        features = np.concatenate([self._features(index) for index in range(len(self._reviews))])
        weights = np.sqrt(expit(self._start_odds(features)))
        weights /= weights.sum() or 1
        self._centre = weights @ features
        self._spread = np.maximum(np.sqrt(weights @ (features - self._centre) ** 2), _LEAST_SPREAD)
        sds = np.array([_INTERCEPT_SD, _SLOPE_SD, *[_FEATURE_SD] * (len(FEATURES) - 1)])
        self._prior_sd = sds * (np.clip(self._start.doubt / _INTERCEPT_SD, 0.5, 1) if self._start else 1)
        prior = learn(np.empty((0, len(sds))), np.empty(0), np.empty(0, bool), self._prior_sd)
        # The scorer's odds are averaged over all standards. Under any one of them they are sharper.
        self._sharpening = 1 / float(flattening(weights @ prior.variance(self._inputs(features))))

    def _inputs(self, features: Floats) -> Floats:
        return np.column_stack([np.ones(len(features)), (features - self._centre) / self._spread])

    def _look_ahead(self) -> None:
        """What each open candidate's answer is worth, and how much doubt is left."""
        questions, rows = [], []
        for index, review in enumerate(self._reviews):
            labels = review.result.candidate_table["label"].to_numpy()[review.undecided]
            questions.append(np.column_stack([np.full(len(labels), index), labels]))
            rows.append(self._features(index)[review.undecided])
        self._open, features = np.concatenate(questions), np.concatenate(rows)
        inputs = self._inputs(features)
        odds = self._sharpening * self._start_odds(features) + inputs @ self._belief.mean
        self._worth = worth_of_asking(self._belief, inputs, odds)
        variance = self._belief.variance(inputs)
        chance = expit(odds * flattening(variance))
        doubtful = chance * (1 - chance) / ((chance * (1 - chance)).sum() or 1)
        self._flattening = float(flattening(doubtful @ variance))
        typical = (doubtful @ inputs)[None]  # its correction is the one that moves the count
        self._doubt = self._flattening * float(np.sqrt(self._belief.variance(typical)[0]))
        self._spots = chance.sum()
        self._may_change = (np.minimum(chance, 1 - chance) - expit(-np.abs(odds))).sum()

    def _as_lesson(self, answers: int) -> Lesson:
        """The belief as plain weights on unscaled features, with its doubt averaged in."""
        start = self._start or Lesson(kind=self._kind)
        identity = np.eye(len(FEATURES))[0]
        earlier = identity + [start.weights.get(name, 0.0) for name in FEATURES]
        learned = self._belief.mean[1:] / self._spread
        weights = self._flattening * (self._sharpening * earlier + learned) - identity
        intercept = self._sharpening * start.intercept + self._belief.mean[0] - learned @ self._centre
        return Lesson(
            kind=self._kind,
            intercept=round(self._flattening * intercept, 4),
            weights={name: one for name, one in zip(FEATURES, weights.round(4).tolist(), strict=True) if one},
            answers=start.answers + answers,
            doubt=round(min(start.doubt, self._doubt), 4),
            scorer=scorer_digest(self._kind),
        )


def _features_of(table: pd.DataFrame, result: SpotResult) -> Floats:
    return lesson_features(table, noise_by_row(table, result.calibrations))


def _answers(review: Review) -> pd.DataFrame:
    """The candidates that the user has judged, as they were found, by label."""
    table = review.result.candidate_table
    decided = (table["decision"] != UNDECIDED).to_numpy(bool) & ~table["manual"].to_numpy(bool)
    if not decided.any() and not review.corrections:
        return pd.DataFrame()
    rows = pd.concat([table[decided], *review.corrections]) if review.corrections else table[decided]
    return rows.set_axis(pd.Index(rows["label"]))
