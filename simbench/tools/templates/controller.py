"""A controller to start from: it closes on the target along the needle, injects, and leaves.

It neither aims at the site nor predicts the eye, so it passes on some seeds only.
"""

from simbench import Command, Controller, Observation, between


class MyController(Controller):
    latency_budget_ms = 2.0  # charged for each step, and checked against the measured time

    class Settings(Controller.Settings):
        gain_per_s: float = between(0.1, 50, 4.0)  # --set controller.gain_per_s=5

    leave_at_ns: int | None = None

    def step(self, observation: Observation) -> Command | None:
        estimate, robot, injector = observation.estimate, observation.robot, observation.injector
        if estimate is None or robot is None or injector is None:
            return None
        task, now_ns = self.briefing.task, observation.now_ns
        if estimate.tip_to_rpe_mm is None or injector.dispensed_ul >= 0.98 * task.volume_ul:
            self.leave_at_ns = self.leave_at_ns or now_ns
        if self.leave_at_ns or estimate.tip_to_rpe_mm is None:
            done = now_ns > (self.leave_at_ns or 0) + 1.2e9
            return Command(servo_cv_mm_s=-2.0 * robot.direction, done=done)
        left_mm = estimate.tip_to_rpe_mm - task.target_above_rpe_um / 1000
        speed_mm_s = min(self.settings.gain_per_s * left_mm, 0.4)
        flow_ul_s = task.flow_ul_s if left_mm < 0.015 else 0.0
        return Command(servo_cv_mm_s=speed_mm_s * robot.direction, flow_ul_s=flow_ul_s)
