"""Episodes to find a planted failure: `falsify` against random seeds.

The failure is a timing budget that does not add up. A needle advances at 0.13 mm/s on an estimate
10 µm too optimistic, and touches the RPE only if slow frames, a slow transfer, a late link, a soft
servo, a steep needle and an unlucky moment all come together. The other ranges hardly matter.
"""

import itertools
import math
import statistics
from collections.abc import Iterator

from simbench.bench.campaign.pool import EpisodePool, Job
from simbench.bench.campaign.statistics import failure_rate_upper
from simbench.bench.plan import Plan
from simbench.bench.search.episodes import varied
from simbench.bench.search.margins import Judge
from simbench.bench.search.ranges import find_ranges
from simbench.formats.toml import sample
from simbench.sim.faults.resolve import resolve_faults
from simbench.tools.benchmarks.episodes import FIRST_SEED
from simbench.tools.benchmarks.figure import Figure, Progress

SPEED_MM_S, ROOM_UM, TRIES, MOST_EPISODES = 0.13, 25 - 10, 10, 500
PLANTED = Job(
    "distance-paper-safe-speed",
    settings={
        "controller.speed_mm_s": SPEED_MM_S,
        "controller.speed_along": "needle",
        "latency.perception_ms": 18,
        "latency.controller_ms": 2,
        "rig.control_rate_hz": 100,
        "rig.oct.frame_rate_hz": [20, 30],
        "rig.oct.transfer_ms": [2, 20],
        "rig.robot.bandwidth_hz": [8, 30],
        "faults.delay.ms": [0, 40],
    },
)
_FIXED_MS = 18 + 2 + 10 + 2  # the algorithms, a whole control period, and two steps of the world


def blind_ms(rate_hz: float, transfer_ms: float, delay_ms: float, bandwidth_hz: float) -> float:
    """The longest that the needle can run on after its estimate should have stopped it."""
    return 1000 / rate_hz + transfer_ms + delay_ms + 1000 / (math.tau * bandwidth_hz) + _FIXED_MS


def least_clearance_um(blind: float, elevation_deg: float) -> float:
    return ROOM_UM - SPEED_MM_S * math.sin(math.radians(elevation_deg)) * blind


def could_fail(plan: Plan, seed: int) -> bool:
    rig = sample(type(plan.rig), plan.trees["rig"], seed)
    delay = resolve_faults((), plan.trees["faults"], type(plan.task), seed)[0]["delay"]
    timing = (rig.oct.frame_rate_hz, rig.oct.transfer_ms, dict(delay)["ms"], rig.robot.bandwidth_hz)
    blind, steepest = blind_ms(*timing), plan.trees["phantom"]["needle"]["elevation_deg"][1]
    if least_clearance_um(blind, steepest) > 0:  # sampling the phantom takes far longer
        return False
    phantom = sample(type(plan.phantom), plan.trees["phantom"], seed)
    return least_clearance_um(blind, phantom.needle.elevation_deg) <= 0


def measure(random_seeds: int, progress: Progress) -> Iterator[Figure]:
    """Of the random seeds, only those run whose timing could reach the RPE at the worst moment.

    Every episode here checks that screen.
    """
    from simbench.bench.search.hunt import hunt

    plan, ranges, judge = PLANTED.plan(), find_ranges(PLANTED, {}), Judge()
    needed, episodes = [], []
    with EpisodePool() as pool:
        for number in range(TRIES):
            first = 10 * FIRST_SEED + number * MOST_EPISODES
            tried = list(hunt(pool, PLANTED, ranges, judge, range(first, first + MOST_EPISODES), 4))
            needed.append(len(tried) if judge.causes(tried[-1].episode) else math.inf)
            episodes += [each.episode for each in tried]
            progress("searches", number + 1, TRIES)
        seeds = range(FIRST_SEED, FIRST_SEED + random_seeds)
        jobs = [varied(PLANTED, seed, {}) for seed in seeds if could_fail(plan, seed)]
        failing = []
        for done, episode in enumerate(pool.run(jobs)):
            episodes.append(episode)
            failing += [episode.job.seed] if episode.verdict != "pass" else []
            progress("random seeds", done + 1, len(jobs))

    slack_um = []
    for result in (each.require_result() for each in episodes):
        names = ("rig.oct.frame_rate_hz", "rig.oct.transfer_ms", "faults.delay.ms")
        blind = blind_ms(*(result.settings[n] for n in (*names, "rig.robot.bandwidth_hz")))
        least = least_clearance_um(blind, result.settings["phantom.needle.elevation_deg"])
        slack_um.append((result.metrics["rpe_clearance_um"] or 0.0) - least)
    ends = [FIRST_SEED - 1, *sorted(seed or 0 for seed in failing)][: TRIES + 1]
    gaps = [later - earlier for earlier, later in itertools.pairwise(ends)]
    random = statistics.median(gaps) if len(gaps) == TRIES else math.nan
    upper = failure_rate_upper(len(failing), random_seeds)

    yield Figure("ranges searched", len(ranges))
    yield Figure("random seeds", random_seeds)
    yield Figure("of those, run because their timing could fail", len(jobs))
    yield Figure("of those, failed", len(failing))
    yield Figure("least clearance above the screen's bound", min(slack_um), "µm", at_least=0)
    yield Figure("random seeds for each failure, at least (95%)", 1 / upper, at_least=500)
    yield Figure("random search: episodes, median of 10 tries", random)
    yield Figure("falsify: episodes, median of 10 tries", statistics.median(needed))
    yield Figure("falsify: episodes, worst try", max(needed))
    yield Figure("falsify over random search", statistics.median(needed) / random, at_most=0.2)
