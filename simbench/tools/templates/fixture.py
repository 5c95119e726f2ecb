"""A fixture to start from. It pushes the tip out of the zone, and does not predict the vessels."""

import numpy as np

from simbench import Goal, HandObservation, MicronState, TremorOnly, between


class MyFixture(TremorOnly):
    class Settings(TremorOnly.Settings):
        margin_um: float = between(0, 1000, 80.0)  # --set controller.margin_um=50

    def steer(self, observation: HandObservation, micron: MicronState, step_s: float) -> Goal:
        """Where the tip should be. `filtered_mm` is the hand without its tremor."""
        if observation.estimate is None:
            return Goal(self.filtered_mm)
        tubes = observation.estimate.tubes
        away = self.filtered_mm - tubes.centres_mm
        distances = np.linalg.norm(away, axis=1)
        nearest = (distances - tubes.radii_mm).argmin()
        clear_mm = self.briefing.task.safety_mm + self.settings.margin_um / 1000
        short_mm = max(tubes.radii_mm[nearest] + clear_mm - distances[nearest], 0)
        return Goal(self.filtered_mm + short_mm * away[nearest] / distances[nearest])
