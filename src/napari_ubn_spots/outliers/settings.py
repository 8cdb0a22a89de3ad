"""Every setting of the outlier regression, once: its default, its range and its help."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..settings import Engine, Record


class OutlierSettings(Record):
    """What `fit_outliers`, the widget and the command line accept. `None` means "from the data"."""

    log: Literal["none", "x", "y", "both"] = Field(
        default="none",
        title="Logarithmic axes",
        description="Fit the line to the base-10 logarithms of the predictors (x), the response (y) or both. "
        "With both, the slope is the exponent of a power law.",
    )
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
        if self.outlier_range is not None and self.log_y and self.outlier_range[0] <= 0:
            raise ValueError(f"outlier_range={self.outlier_range} must lie above 0 on a logarithmic axis")
        return self

    @property
    def log_x(self) -> bool:
        return self.log in ("x", "both")

    @property
    def log_y(self) -> bool:
        return self.log in ("y", "both")
