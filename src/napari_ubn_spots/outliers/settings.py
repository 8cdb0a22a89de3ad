"""Every setting of the outlier regression, once: its default, its range and its help."""

from typing import Self

from pydantic import Field, model_validator

from ..settings import Engine, Record


class OutlierSettings(Record):
    """What `fit_outliers`, the widget and the command line accept. `None` means "from the data"."""

    prior_outlier: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        title="Outlier share",
        description="The probability that a point is an outlier, before it is seen. Learned unless given.",
    )
    outlier_range: tuple[float, float] | None = Field(
        default=None,
        title="Outlier range",
        description="The least and greatest response that an outlier can have. From the data unless given.",
    )
    engine: Engine = Field(
        default="builtin",
        title="Engine",
        description="builtin is fast and needs no compiler. stan samples the same model with CmdStan's NUTS.",
    )
    level: float = Field(
        default=0.95,
        gt=0,
        lt=1,
        title="Interval level",
        description="The probability that each interval holds.",
    )
    seed: int = Field(default=0, ge=0, lt=2**31, title="Seed", description="The seed of the random numbers.")

    @model_validator(mode="after")
    def _refuse_empty_range(self) -> Self:
        if self.outlier_range is not None and self.outlier_range[0] >= self.outlier_range[1]:
            raise ValueError(f"outlier_range={self.outlier_range} must be (low, high), with low below high")
        return self
