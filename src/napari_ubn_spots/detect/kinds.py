"""The kinds of spot, by the name that they have in the settings."""

from ..puncta import PUNCTA
from ..regions import REGIONS
from ..result.kind import Kind
from ..settings import Settings

KINDS = {"regions": REGIONS, "puncta": PUNCTA}


def kind_of(settings: Settings) -> Kind:
    return KINDS[settings.kind]
