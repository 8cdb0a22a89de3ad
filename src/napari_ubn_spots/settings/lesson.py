"""What a user's answers have taught."""

from pydantic import Field

from .record import Record


class Lesson(Record):
    """A correction to the log odds of every candidate: `intercept`, plus each weight times its feature.

    `Teacher` makes one. The features have no units, so it serves other images of the same kind.

    Examples
    --------
    >>> stricter = Lesson(kind="puncta", intercept=-2)
    >>> stricter.weights
    {}
    """

    kind: str
    intercept: float = 0.0
    weights: dict[str, float] = Field(default_factory=dict)
    answers: int = Field(default=0, ge=0)
    doubt: float = Field(default=3.0, ge=0)
    """What the answers leave open of the user's standard: the SD of the log odds of a doubtful candidate."""
    scorer: str = ""
    """A digest of the scorer whose log odds it corrects."""
