"""Output folders."""

from pathlib import Path

from simbench.api.errors import InputError


def claim_folder(out: str | Path, overwrite: bool, stale: tuple[str, ...] = ()) -> Path:
    """Make `out`. A used one needs `overwrite`, and then loses the files that `stale` matches."""
    folder = Path(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not overwrite and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Choose another --out, or pass --overwrite.")
        for pattern in stale:
            for path in folder.glob(pattern):
                path.unlink()
    except OSError as error:
        raise InputError(f"{folder}: cannot be used as a folder: {error.strerror}.") from None
    return folder
