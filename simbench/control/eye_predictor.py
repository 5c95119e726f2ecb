"""Predicts the RPE's depth a short way ahead, from late and noisy sightings of it."""

import math

import numpy as np

# A bank of Kalman filters, one for each heart rate. Each sees the depth as a drifting level plus
# damped oscillators: breathing, and the pulse with two overtones.
_HEART_RATES_HZ = np.geomspace(0.75, 2.0, 8)
_BREATH_HZ = 0.27
_AMPLITUDES_MM = np.array([0.045, 0.008, 0.0025, 0.001])  # RMS
_DECAYS_PER_S = np.array([0.12, 0.35, 1.0, 2.5])
_DRIFT_MM2_PER_S = 0.003**2
_MEMORY_S = 4.0  # of the evidence for each heart rate
_UNFORESEEN_MM_S, _UNFORESEEN_MM_S2 = 0.045, 0.45
_LEARNS_S = 2.0  # until it has seen a few beats, each one's onset is a surprise
# State: the oscillators' (position, quadrature) pairs, the level, and the slope across the lines.
_OSCILLATORS = len(_AMPLITUDES_MM)
_LEVEL, _CROSS_SLOPE, _SIZE = 2 * _OSCILLATORS, 2 * _OSCILLATORS + 1, 2 * _OSCILLATORS + 2
_POSITIONS = np.arange(0, _LEVEL, 2)
_DIAGONAL = np.arange(_SIZE)


class EyePredictor:
    def __init__(self, time_ns: int, depth_mm: float) -> None:
        models = len(_HEART_RATES_HZ)
        rates_hz = np.column_stack(
            [np.full(models, _BREATH_HZ), np.outer(_HEART_RATES_HZ, [1, 2, 3])]
        )
        self._poles = 2j * math.pi * rates_hz - _DECAYS_PER_S
        self._state = np.zeros((models, _SIZE))
        self._state[:, _LEVEL] = depth_mm
        variances = [*np.repeat(_AMPLITUDES_MM**2, 2), 0.1**2, 0.15**2]
        self._covariance = np.tile(np.diag(variances), (models, 1, 1))
        self._evidence = np.zeros(models)
        self._weights = np.full(models, 1 / models)
        self.time_ns = self._first_ns = time_ns
        self._sigma_mm, self._doubted = 0.01, 0

    def loosen(self, sigma_mm: float) -> None:
        """Allow for a change of level, as when the sightings move to another spot."""
        self._covariance[:, _LEVEL, _LEVEL] += sigma_mm**2

    def sight(self, time_ns: int, depth_mm: float, aside_mm: float, sigma_mm: float) -> None:
        """Take in the depth seen `aside_mm` to the side of the spot that is tracked."""
        elapsed_s = max(time_ns - self.time_ns, 0) / 1e9
        self._advance(elapsed_s)
        self.time_ns = max(time_ns, self.time_ns)
        seen = np.zeros(_SIZE)
        seen[_POSITIONS], seen[_LEVEL], seen[_CROSS_SLOPE] = 1, 1, aside_mm
        surprise = depth_mm - self._state @ seen
        expected = self._weights @ (self._covariance @ seen @ seen) + sigma_mm**2
        jump = self._weights @ surprise
        if jump**2 > 25 * expected:
            # News that the RPE is nearer is believed at once; that it is farther, only if repeated.
            self._doubted += 1
            if jump > 0 and self._doubted <= 5:
                return
            self.loosen(jump)
        self._doubted = 0
        shared = self._covariance @ seen
        variance = shared @ seen + sigma_mm**2
        gain = shared / variance[:, None]
        self._state += gain * surprise[:, None]
        self._covariance -= gain[:, :, None] * shared[:, None, :]
        self._evidence *= math.exp(-elapsed_s / _MEMORY_S)
        self._evidence -= 0.5 * (surprise**2 / variance + np.log(variance))
        likelihood = np.exp(self._evidence - self._evidence.max())
        self._weights = likelihood / likelihood.sum()
        self._sigma_mm = sigma_mm

    def predict(self, time_ns: int) -> tuple[float, float, float]:
        """The depth, its rate of change, and the depth's SD."""
        ahead_s = (time_ns - self.time_ns) / 1e9
        phasors = self._state[:, :_LEVEL].copy().view(complex) * np.exp(self._poles * ahead_s)
        depth = self._weights @ (phasors.real.sum(1) + self._state[:, _LEVEL])
        rate = self._weights @ (phasors * self._poles).real.sum(1)
        unforeseen = math.hypot(_UNFORESEEN_MM_S * ahead_s, _UNFORESEEN_MM_S2 * ahead_s**2 / 2)
        unforeseen *= 1 + math.exp((self._first_ns - self.time_ns) / 1e9 / _LEARNS_S)
        return depth, rate, math.hypot(self._sigma_mm, unforeseen)

    def _advance(self, seconds: float) -> None:
        turn, at = np.exp(self._poles * seconds), _POSITIONS
        step = np.zeros_like(self._covariance)
        step[:, at, at] = step[:, at + 1, at + 1] = turn.real
        step[:, at + 1, at], step[:, at, at + 1] = turn.imag, -turn.imag
        step[:, _LEVEL, _LEVEL] = step[:, _CROSS_SLOPE, _CROSS_SLOPE] = 1
        # Noise enters as a force, so that positions stay smooth from one sighting to the next.
        noise = np.zeros(_SIZE)
        noise[at + 1] = 2 * _AMPLITUDES_MM**2 * -np.expm1(-2 * _DECAYS_PER_S * seconds)
        noise[_LEVEL], noise[_CROSS_SLOPE] = _DRIFT_MM2_PER_S * seconds, 0.01**2 * seconds
        self._state = (step @ self._state[:, :, None])[:, :, 0]
        self._covariance = step @ self._covariance @ step.transpose(0, 2, 1)
        self._covariance[:, _DIAGONAL, _DIAGONAL] += noise
