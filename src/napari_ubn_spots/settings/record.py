"""The base of all settings and calibrations."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

Positive = Annotated[float, Field(gt=0)]


class Record(BaseModel):
    """Immutable, validated values that round-trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with `changes`. A bad value raises a `ValueError` that names it."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            problems = {
                problem["loc"][:1]: f"{problem['loc'][0]}={problem['input']!r}: {problem['msg']}"
                if problem["loc"]
                else problem["msg"].removeprefix("Value error, ")
                for problem in reversed(error.errors())
            }
            raise ValueError("; ".join(problems.values())) from None

    @classmethod
    def typed_fields(cls) -> dict[str, FieldInfo]:
        """The fields that users type, and that get a control and a flag: those with a title."""
        return {name: field for name, field in cls.model_fields.items() if field.title}
