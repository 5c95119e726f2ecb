"""`simbench compare`"""

from collections.abc import Collection
from pathlib import Path

from simbench.api.errors import InputError, unknown_name
from simbench.bench.campaign.comparison import Comparison, compare_campaigns
from simbench.bench.campaign.stored import SUMMARY, read_campaign
from simbench.report.comparison import FILES, write_comparison
from simbench.tools.folders import claim_folder


def compare(
    baseline: str | Path,
    candidate: str | Path,
    *,
    ignore: Collection[str] = (),
    tolerance_pct: float = 0.0,
    allow_different: bool = False,
    allow_unqualified: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Pair two campaigns' folders by seed. The verdict is `fail` if the candidate is worse.

    A metric is no regression if it is in `ignore`, or its mean moved by `tolerance_pct` or less.
    Campaigns that cannot be paired raise InputError.
    """
    if out is not None and Path(out, SUMMARY).exists():
        raise InputError(f"{out} holds a campaign, whose junit.xml would be lost. Choose another.")
    folder = None if out is None else claim_folder(out, overwrite, FILES)
    if not 0 <= tolerance_pct <= 1000:
        raise InputError(f"the tolerance must be 0 to 1000%, got {tolerance_pct:g}.")
    old, new = read_campaign(baseline), read_campaign(candidate)
    for name in ignore:
        if name not in new.metrics:
            raise unknown_name("metric", name, new.metrics)
    result = compare_campaigns(
        old,
        new,
        ignore=ignore,
        tolerance_pct=tolerance_pct,
        allow_different=allow_different,
        allow_unqualified=allow_unqualified,
    )
    if Path(baseline).samefile(candidate):
        result.notes.insert(0, "The baseline and the candidate are the same folder.")
    if folder:
        write_comparison(result, folder)
    return result
