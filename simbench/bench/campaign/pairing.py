"""Whether two campaigns can be paired, and what differs between them."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from simbench.api.errors import InputError
from simbench.bench.campaign.results import Campaign

_UNDER_TEST = ("perception", "controller")
_MOST_NAMED = 6


def require_paired(old: Campaign, new: Campaign) -> None:
    def facts(campaign: Campaign) -> dict[str, str]:
        return {
            "task": campaign.task,
            "seeds": f"{campaign.first_seed} to {campaign.first_seed + campaign.seeds - 1}",
            "sweep": "; ".join(point.label for point in campaign.points) or "none",
        }

    for (name, before), after in zip(facts(old).items(), facts(new).values(), strict=True):
        if before != after:
            raise InputError(
                f"these campaigns cannot be paired. They need the same {name}, and the baseline "
                f"has {before[:200]} where the candidate has {after[:200]}."
            )


def changes(old: Campaign, new: Campaign) -> tuple[list[str], list[str]]:
    """What differs in the software under test, and what differs in the test.

    An easier world, a looser limit or the oracle's help could hide a regression.
    """
    settings: dict[str, str] = {}
    for before, after in zip(old.points, new.points, strict=True):
        settings |= _differing(before.settings, after.settings)
    tested = [key for key in settings if key.partition(".")[0] in _UNDER_TEST]
    # A phantom or rig under another name is the same one if its values are.
    world = [key for key in settings if key not in (*tested, "phantom", "rig")]
    notes = _listed("Under test", (settings[key] for key in tested))
    notes += _listed("Versions", _differing(old.versions, new.versions).values())
    if new.verdict != "pass":
        notes.append(f"The candidate's own verdict is {new.verdict}.")
    notes += [f"Baseline: {note}" for note in old.notes]
    notes += [f"Candidate: {note}" for note in new.notes]
    conditions = _listed("The settings differ", (settings[key] for key in world))
    if (old.limits, old.if_stopped) != (new.limits, new.if_stopped):
        conditions.append("The scenario's limits differ.")
    if set(old.notes) != set(new.notes) and not new.qualified:
        conditions.append("The candidate is not qualified, in a way that the baseline is not.")
    conditions += _listed("The candidate lacks", sorted(old.metrics.keys() - new.metrics.keys()))
    return notes, conditions


def _differing(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    found = {}
    for key in old | new:
        before, after = _portable(old.get(key)), _portable(new.get(key))
        if before != after:
            found[key] = f"{key} {before} -> {after}"
    return found


def _portable(value: Any) -> Any:
    """Two checkouts lie in different folders."""
    if isinstance(value, str) and PurePath(value).is_absolute():
        return PurePath(value).name
    return float(f"{value:.9g}") if isinstance(value, float) else value


def _listed(title: str, items: Iterable[str]) -> list[str]:
    named = list(items)
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return [f"{title}: {', '.join(named[:_MOST_NAMED])}{more}."] if named else []
