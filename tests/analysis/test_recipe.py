"""The recipe, and the file that holds it."""

import pytest

from napari_ubn_spots import Settings
from napari_ubn_spots.analysis.methods import methods_paragraph
from napari_ubn_spots.analysis.recipe import Recipe
from napari_ubn_spots.files.settings import load_settings, save_settings

SHAPE = (3, 40, 50)


def test_a_plain_settings_file_is_a_plain_recipe(tmp_path):
    settings = Settings(polarity="dark", min_size=30, channel=1)
    save_settings(settings, tmp_path / "settings.json")
    recipe = load_settings(tmp_path / "settings.json", Recipe)
    assert recipe.is_plain
    assert recipe.settings == settings


def test_spots_are_puncta_unless_a_kind_is_given():
    def kinds(recipe):
        return [one.kind for one in recipe.replace(nuclei=0).detections(SHAPE).values()]

    assert kinds(Recipe().replace(axes="CYX")) == ["regions", "puncta", "puncta"]
    assert kinds(Recipe().replace(axes="CYX", kind="regions")) == ["regions"] * 3
    own = {1: Settings(min_probability=0.9), 2: Settings(kind="regions")}
    assert kinds(Recipe(axes="CYX", spots=(1, 2), channels=own)) == ["regions", "puncta", "regions"]


def test_a_limit_for_spots_does_not_reach_the_nuclei_and_flags_win_over_a_channel():
    recipe = Recipe(axes="CYX", nuclei=0, max_size=30, level=0.9, channels={1: Settings(max_size=10)})
    assert [one.max_size for one in recipe.detections(SHAPE).values()] == [None, 10, 30]
    assert [one.level for one in recipe.detections(SHAPE).values()] == [0.9] * 3
    assert [one.max_size for one in recipe.overridden(max_size=20).detections(SHAPE).values()] == [
        None,
        20,
        20,
    ]


def test_each_channels_settings_come_back_from_the_file(tmp_path):
    recipe = Recipe(axes="CYX", nuclei=0, grow=2.5, colocalise=(1, 2), min_probability=0.7)
    wanted = recipe.detections(SHAPE)
    wanted["nuclei"] = wanted["nuclei"].replace(min_size=100)
    wanted["c2"] = wanted["c2"].replace(kind="regions", min_probability=0.5, smoothing=2)
    save_settings(recipe.with_detections(wanted), tmp_path / "recipe.json")
    loaded = load_settings(tmp_path / "recipe.json", Recipe)
    assert loaded.detections(SHAPE) == wanted
    text = methods_paragraph(loaded, unit="µm")
    assert "min_size=100" in text and "grown by 2.5 µm" in text and "regions in channel 2" in text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grow": 3}, "grow needs nuclei"),
        ({"colocalise": (1, 1)}, "channel 1 twice"),
        ({"shift": (0, 1)}, "need colocalise"),
        ({"nuclei": 0, "channel": 1}, "name spot channels in spots"),
        ({"nuclei": -1}, "nuclei=-1"),
    ],
)
def test_what_would_be_ignored_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        Recipe().replace(**changes)


def test_transparency_is_no_spot_channel_unless_it_is_named():
    recipe = Recipe(axes="YXS", nuclei=2)
    assert list(recipe.detections((40, 50, 4))) == ["nuclei", "c0", "c1"]
    assert list(recipe.replace(spots=[3]).detections((40, 50, 4))) == ["nuclei", "c3"]
