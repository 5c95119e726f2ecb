"""Checked settings, and the messages that wrong ones get."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from simbench.api.errors import InputError, unknown_name


class Settings(BaseModel):
    """A frozen group of settings. Unknown names and non-finite numbers are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation in (int, float):
            raise ValueError("must be a number")
        return value

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Build from `values`, or raise an InputError that names the setting after `prefix`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A typo is both an unknown and a missing name, and the unknown one says more.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise InputError(explain(cls, first, prefix)) from None


def between(low: float, high: float, default: Any = ..., about: str = "") -> Any:
    """Declare a number from `low` to `high`. Without a default it is required."""
    return Field(default, ge=low, le=high, description=about or None)


def limits_of(model: type[BaseModel], name: str) -> tuple[float, float] | None:
    metadata = model.model_fields[name].metadata
    bounds = [getattr(each, end) for end in ("ge", "le") for each in metadata if hasattr(each, end)]
    return (bounds[0], bounds[1]) if len(bounds) == 2 else None


def explain(model: Any, error: ErrorDetails, prefix: str = "") -> str:
    path = [str(part) for part in error["loc"]]
    name, got = prefix + ".".join(path), error["input"]
    for part in path[:-1]:
        fields = getattr(model, "model_fields", {})
        model = fields[part].annotation if part in fields else None
        model = next(iter(get_args(model)), model)  # of an optional group
    fields = getattr(model, "model_fields", {})
    if error["type"] == "extra_forbidden":
        group = name.removesuffix(path[-1])
        return str(unknown_name("setting", name, [group + field for field in fields]))
    if error["type"] == "missing":
        return f"{name} is missing."
    if error["type"] == "model_type":
        return f"{name} is a group of settings, got {got!r}."
    limits = limits_of(model, path[-1]) if path and path[-1] in fields else None
    if limits and error["type"] in ("greater_than_equal", "less_than_equal"):
        return f"{name} must be {limits[0]:g} to {limits[1]:g}, got {got}." + _unit_hint(
            name, float(got), *limits
        )
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if isinstance(got, Mapping):
        return f"{name.rstrip('.')}: {reason}.".removeprefix(": ")
    return f"{name} {reason}, got {got!r}."


def _unit_hint(name: str, got: float, low: float, high: float) -> str:
    if name.endswith(("_um", "_um_s")) and low <= got * 1000 <= high:
        return " Is it in millimetres?"
    if name.endswith(("_mm", "_mm_s")) and got >= 20 and low <= got / 1000 <= high:
        return " Is it in micrometres?"
    return ""
