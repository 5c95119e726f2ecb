"""How near an episode came to failing, and how it failed."""

from collections.abc import Sequence

import numpy as np

from simbench.bench.campaign.directions import MEASURED
from simbench.bench.campaign.pool import Episode

# A count of contacts is 0 until it is too late. These shrink on the way there.
_CLEARANCES = ("rpe_clearance_um", "vessel_clearance_um", "arm_clearance_mm")
HARM = "harm"


class Judge:
    """With `limits`, only harm, errors and the limits on those metrics count."""

    def __init__(self, limits: Sequence[str] = ()) -> None:
        self._limits = set(limits)

    def causes(self, episode: Episode) -> list[str]:
        """Why it failed, the gravest first. None, if it did not."""
        result = episode.result
        if result is None:
            return ["crash"] if episode.reply.mishap else []
        if result.verdict != "fail":
            return ["error"] if result.verdict == "error" else []
        causes = [HARM] if result.outcome == "harmed" else []
        causes += [name for name, margin in self.limit_margins(episode).items() if margin < 0]
        return causes if causes or self._limits else [result.outcome]

    def is_unjudged(self, episode: Episode) -> bool:
        """Neither a failure, nor evidence that the limits that count were met."""
        if self.causes(episode):
            return False
        unmeasured = self._limits - self.limit_margins(episode).keys()
        if episode.verdict == "fail":  # on a limit that does not count
            return bool(unmeasured or episode.reply.doubts)
        return episode.verdict != "pass"

    def limit_margins(self, episode: Episode) -> dict[str, float]:
        margins: dict[str, float] = {}
        for check in episode.result.limits if episode.result else ():
            if check.margin is not None and (not self._limits or check.metric in self._limits):
                margins[check.metric] = min(check.margin, margins.get(check.metric, check.margin))
        return margins

    def margins(self, episode: Episode) -> dict[str, float]:
        """Each limit's, in its own unit, and the clearances from harm."""
        metrics = episode.result.metrics if episode.result else {}
        return self.limit_margins(episode) | {
            f"{name} above 0": value
            for name in _CLEARANCES
            if (value := metrics.get(name)) is not None
        }


class Scale:
    """Makes margins of different units comparable: each in SDs of its own, over a first sample.

    A margin that never varied says nothing about where to look, and neither does measured time.
    """

    def __init__(self, sample: Sequence[dict[str, float]]) -> None:
        names = {name for margins in sample for name in margins}
        spreads = {
            name: float(np.std([each[name] for each in sample if name in each]))
            for name in names - MEASURED
        }
        self._spreads = {name: spread for name, spread in spreads.items() if spread > 1e-9}

    def smallest(self, margins: dict[str, float]) -> float | None:
        scaled = (margins[name] / sd for name, sd in self._spreads.items() if name in margins)
        return min(scaled, default=None)
