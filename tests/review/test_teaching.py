"""Teaching, and the lesson that it leaves."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit, softmax
from skimage import draw

from napari_ubn_spots import Settings, Teacher, detect_spots, load_result, save_result
from napari_ubn_spots.files.settings import load_settings, save_settings
from napari_ubn_spots.image.layout import FrameIndex
from napari_ubn_spots.review.preview import Previewer
from napari_ubn_spots.review.script import as_python
from napari_ubn_spots.review.session import Review
from napari_ubn_spots.scoring import lesson_fit
from napari_ubn_spots.settings import Lesson


def two_rows(kind, seed=0, depth=0):
    """Forty clear spots: bright or large ones in the upper half, and dimmer or smaller ones in the lower."""
    rng, image = np.random.default_rng(seed), np.zeros((128, 320))
    for y in (16, 48, 80, 112):
        for x in range(16, 320, 32):
            if kind == "puncta":
                image[y, x] = rng.uniform(0.8, 1.25) * (560 if y < 64 else 170)
            else:
                image[draw.disk((y, x), rng.uniform(0.9, 1.1) * (10 if y < 64 else 6))] = 8
    image = ndimage.gaussian_filter(image, 1.5 if kind == "puncta" else 0.7)
    if depth:
        image = image * np.exp(-((np.arange(depth) - depth // 2) ** 2) / 5)[:, None, None]
    return image + rng.normal(size=image.shape)


def is_drawn(row):
    return max(abs(row[axis] % 32 - 16) for axis in "yx") < 2


def is_upper(row):
    return row["y"] < 64 and is_drawn(row)


def teach(results, wanted=is_upper, wrong=()):
    teacher = Teacher(results)
    for number in range(20):
        index, label = teacher.ask()
        row = teacher.results[index].candidate_table.set_index("label").loc[label]
        teacher.answer(index, label, wanted(row) != (number in wrong))
    return teacher


def halves(result):
    return np.bincount(result.table["y"] > 64, minlength=2).tolist()


@pytest.fixture(scope="module")
def puncta():
    return detect_spots(two_rows("puncta"), kind="puncta")


@pytest.fixture(scope="module")
def lesson(puncta):
    return teach([puncta]).lesson


@pytest.mark.parametrize(("kind", "depth"), [("puncta", 0), ("regions", 0), ("puncta", 11)])
def test_a_lesson_from_two_images_serves_a_third_in_other_units(kind, depth):
    results = [detect_spots(two_rows(kind, seed, depth), kind=kind) for seed in (0, 1)]
    assert min(min(halves(result)) for result in results) >= 20
    teacher = teach(results)
    assert [halves(result) for result in teacher.results] == [[20, 0]] * 2
    assert teacher.results[0].median is results[0].median and results[0].settings.lesson is None
    assert halves(detect_spots(50 * two_rows(kind, 2, depth) + 7, kind=kind, lesson=teacher.lesson)) == [
        20,
        0,
    ]


def test_wrong_answers_do_little_harm_and_agreement_changes_little(puncta):
    misled = teach([puncta], wrong=(6, 15)).lesson
    upper, lower = halves(puncta.select(lesson=misled))
    assert upper >= 18 and lower <= 2
    agreed = teach([puncta], is_drawn)
    assert halves(puncta.select(lesson=agreed.lesson)) == [20, 20]
    assert agreed.is_settled and not Teacher(puncta).is_settled


def test_undo_and_forgetting_bring_back_the_scorers_probabilities(puncta, lesson):
    teacher = Teacher(puncta)
    teacher.answer(*teacher.ask(), False)
    assert not teacher.results[0].candidate_table["probability"].equals(puncta.candidate_table["probability"])
    teacher.undo()
    for result in (teacher.results[0], puncta.select(lesson=lesson).select(lesson=None)):
        pd.testing.assert_frame_equal(result.candidate_table, puncta.candidate_table)


def test_teaching_goes_on_from_a_lesson(puncta, lesson):
    teacher = Teacher(puncta.select(lesson=lesson))
    assert teacher.lesson == lesson
    teacher.answer(0, int(teacher.results[0].table["label"].iloc[0]), True)
    assert teacher.lesson.answers == 21 and halves(teacher.results[0]) == [20, 0]


def test_a_lesson_narrows_the_count(puncta):
    shared = {at: one.replace(count_error={"shared_sd": 1}) for at, one in puncta.calibrations.items()}
    unsure = puncta.replace(
        calibrations=shared, candidate_table=puncta.candidate_table.assign(probability=0.5)
    )
    widths = [
        np.diff(
            unsure.select(lesson=Lesson(kind="puncta", doubt=doubt)).summary[["count_lower", "count_upper"]]
        )
        for doubt in (1, 0)
    ]
    assert widths[1] < widths[0]


def test_a_no_to_outlines_with_rivals_does_not_deny_what_lies_under_them(discs):
    strict = Lesson(kind="regions", intercept=-4, doubt=0)
    plain, rivalled = (
        discs.replace(candidate_table=discs.candidate_table.assign(other_probability=rival)).select(
            lesson=strict
        )
        for rival in (0.0, 0.5)
    )
    assert plain.summary["count_upper"][0] < rivalled.summary["count_upper"][0]


def test_files_previews_chunks_and_copied_code_apply_it(puncta, lesson, tmp_path):
    taught = puncta.select(lesson=lesson)
    save_settings(taught.settings, tmp_path / "taught.json")
    settings = load_settings(tmp_path / "taught.json")
    save_result(taught, tmp_path / "taught.ubnspots")
    reopened = load_result(tmp_path / "taught.ubnspots")
    pd.testing.assert_frame_equal(reopened.candidate_table, taught.candidate_table)
    pd.testing.assert_frame_equal(reopened.select(lesson=None).table, puncta.table)
    seen = Previewer(puncta.image, settings).preview(FrameIndex(), np.s_[0:1, 0:128, 0:64]).labels(settings)
    assert len(np.unique(seen)) == 5 and not seen[:, 64:].any()
    chunked = detect_spots(da.from_array(puncta.image), settings, chunks=160, output=tmp_path / "c.ome.zarr")
    names = {"pixels": puncta.image}
    exec(as_python(taught, "pixels"), names)
    assert halves(chunked) == halves(names["result"]) == [20, 0]


def test_a_lesson_for_another_scorer_still_applies_with_a_warning(puncta, lesson, tmp_path):
    save_settings(Settings(kind="puncta", lesson=lesson.replace(scorer="older")), tmp_path / "old.json")
    with pytest.warns(UserWarning, match="another version's scorer"):
        older = load_settings(tmp_path / "old.json").lesson
    assert halves(puncta.select(lesson=older)) == [20, 0]


def test_a_result_of_the_first_format_can_be_taught():
    old = load_result(Path(__file__).parents[1] / "files" / "format_1.ubnspots")
    teacher = Teacher(old)  # its review has two answers
    assert teacher.lesson.answers == 2 and teacher.ask()[1] in (3, 4)
    assert (
        teacher.results[0]
        .candidate_table["default_probability"]
        .equals(old.candidate_table["probability"].rename("default_probability"))
    )


def test_misuse_is_named(puncta, discs, lesson):
    for action, message in [
        (lambda: Teacher([puncta, discs]), "one kind"),
        (lambda: Teacher([]), "one kind"),
        (lambda: Teacher(puncta).answer(0, 10**6, True), "no spot"),
        (lambda: Teacher(puncta).answer(1, 1, True), "no result 1"),
        (lambda: discs.select(lesson=lesson), "taught on puncta"),
        (lambda: puncta.select(lesson=lesson.replace(weights={"luck": 1})), "luck"),
    ]:
        with pytest.raises(ValueError, match=message):
            action()
    assert Teacher(detect_spots(np.zeros((32, 32)))).ask() is None


def test_edits_are_answers(discs):
    review = Review(discs)
    teacher, kept = Teacher([review]), discs.table.iloc[0]
    mask = discs.labels.copy()
    mask[discs.candidates == 5] = 9  # the least likely disc is painted in
    review.take_mask(mask)
    teacher.learn()
    assert teacher.results[0].candidate_table.set_index("label")["probability"][4] > 0.3
    review.split(kept[["y", "x"]].to_numpy(float))
    assert [rows["decision"].tolist() for rows in review.corrections] == [["accepted"], ["rejected"]]
    review.undo()
    review.undo()
    teacher.learn()
    pd.testing.assert_frame_equal(teacher.results[0].candidate_table, discs.candidate_table)


@given(st.lists(st.tuples(st.floats(-2, 2), st.booleans()), min_size=1, max_size=12))
def test_the_belief_is_near_the_exact_posterior(answers):
    offsets, real = map(np.array, zip(*answers, strict=True))
    weight = np.linspace(-15, 15, 3001)
    prior = sum(share / s * np.exp(-((weight / s) ** 2) / 2) for s, share in lesson_fit._SCALES.items())
    chances = expit(np.where(real, 1, -1) * (offsets + weight[:, None]))
    slip = lesson_fit._SLIP
    exact = softmax(np.log(prior) + np.log(slip + (1 - 2 * slip) * chances).sum(axis=1))
    belief = lesson_fit.learn(np.ones((len(real), 1)), offsets, real, np.ones(1))
    sd = np.sqrt(exact @ (weight - exact @ weight) ** 2)
    assert belief.mean[0] == pytest.approx(exact @ weight, abs=0.25 * sd)
    assert np.sqrt(belief.covariance[0, 0]) == pytest.approx(sd, rel=0.3)
