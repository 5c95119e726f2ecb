"""What `safe_speed.json` holds."""

import dataclasses
from typing import Any

from simbench.bench.result import EXIT_STATUS, Verdict
from simbench.bench.search.bound import Bound
from simbench.bench.search.speed import Level


@dataclasses.dataclass(frozen=True)
class Cell:
    """One frame rate and latency of the map."""

    frame_rate_hz: float
    latency_ms: float
    speed_mm_s: float | None
    confirmed: bool  # if not, it is only the speed at which the search's few seeds were safe
    analytic_mm_s: float | None
    episodes: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class SafeSpeed:
    format: int = 1
    scenario: str
    verdict: Verdict
    qualified: bool
    setting: str
    safe_speed_mm_s: float | None  # None unless one was confirmed
    analytic_mm_s: float | None
    analytic: Bound | None
    risk: float
    confidence: float
    limits: list[str]  # that count, beside harm
    confirmed_on: int  # episodes
    time_to_target_s: float | None  # their mean
    reasons: list[str]  # why the verdict is not `pass`
    notes: list[str]
    episodes: int  # in all, with the map's
    simulated_s: float
    wall_s: float
    levels: list[Level]
    map: list[Cell]
    settings: dict[str, Any]  # of the first seed
    versions: dict[str, str]

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def headline(self) -> str:
        found = self.safe_speed_mm_s
        text = "No safe speed" if found is None else f"Safe at {found:g} mm/s"
        if self.verdict in ("error", "inconclusive"):
            text = f"{self.verdict.upper()}: {text[0].lower()}{text[1:]}"
        return text + ("" if self.qualified else " (not qualified)")

    @property
    def lines(self) -> list[str]:
        """The claim and its evidence, in words."""
        lines = []
        if self.safe_speed_mm_s is not None:
            lines.append(
                f"At {self.setting}={self.safe_speed_mm_s:g}, {self.confirmed_on} fresh seeds had "
                f"no violation. So under {100 * self.risk:g}% of episodes have one, "
                f"at {100 * self.confidence:g}% confidence."
            )
        lines.append(
            "A violation is harm, an error, the supervisor stepping in, a task left undone"
            + (f", or a broken limit on {', '.join(self.limits)}." if self.limits else ".")
        )
        if bound := self.analytic:
            lean = "" if bound.share == 1 else f" / {bound.share:.3g} for the needle's angle"
            lines.append(
                f"Analytic bound: {bound.speed_mm_s:.3g} mm/s = ({1000 * bound.margin_mm:.4g} - "
                f"{1000 * bound.error_mm:.4g}) µm / {1000 * bound.blind_s:.4g} ms{lean}: "
                f"{bound.about}."
            )
        return [*lines, f"{self.episodes} episodes, {self.simulated_s:.0f} s simulated."]
