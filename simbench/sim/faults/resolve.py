"""From a scenario's faults and `--set faults.NAME.KEY=VALUE` to the faults of one run."""

import re
from collections import Counter
from collections.abc import Sequence

from simbench.api.errors import InputError, unknown_name
from simbench.formats.toml import Tree, merge, sample
from simbench.sim.faults.kinds import EVENTS, IMAGERS, KINDS, Fault

MOST_FAULTS = 32


def resolve_faults(
    declared: Sequence[Fault], changes: Tree, task: type, seed: int
) -> tuple[dict[str, Fault], Tree]:
    """The faults by name, sampled and as written. A second of one kind is `KIND_2`."""
    tree: Tree = {}
    counts: Counter[str] = Counter()
    for fault in declared:
        kind = fault.kind()
        counts[kind] += 1
        tree[kind if counts[kind] == 1 else f"{kind}_{counts[kind]}"] = fault.declared()
    tree = merge(tree, changes)
    if len(tree) > MOST_FAULTS:
        raise InputError(f"a run may have {MOST_FAULTS} faults at most, got {len(tree)}.")
    return {name: _sampled(name, values, task, seed) for name, values in tree.items()}, tree


def _sampled(name: str, values: Tree, task: type, seed: int) -> Fault:
    kind, prefix = re.sub(r"_\d+$", "", name), f"faults.{name}"
    if kind not in KINDS:
        raise unknown_name("fault", name, KINDS)
    if not isinstance(values, dict):
        raise InputError(f"{prefix} is a group of settings: write {prefix}.NAME=VALUE.")
    if task not in KINDS[kind].tasks:
        suited = " and ".join(each.__name__ for each in KINDS[kind].tasks)
        raise InputError(f"{prefix} applies to {suited}, not to {task.__name__}.")
    fault = sample(KINDS[kind], values, seed, f"{prefix}.", stream=f"{prefix}.")
    if fault.after not in EVENTS[task]:
        raise InputError(f"{prefix}.after must be one of {', '.join(EVENTS[task])} in this task.")
    if getattr(fault, "device", None) not in (None, IMAGERS[task]):
        raise InputError(f"{prefix}.device must be {IMAGERS[task]} in this task.")
    return fault
