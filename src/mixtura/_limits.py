"""How large a model may be."""

from collections.abc import Iterable
from numbers import Integral

MAX_COLUMNS = 4_096
MAX_COMPONENTS = 4_096
MAX_LEVELS = 100_000  # Of one categorical column.
MAX_COVARIANCE_ENTRIES = 1 << 26

_WORKING_COPIES = 16  # Of the covariances: sums, factors, candidates and recent steps.


def check_size(n_components: int, n_columns: int, diagonal: bool = False, rank: int = 0) -> None:
    """Refuse a model past the limits, and say what it would take."""
    entries = n_components * n_columns * (1 + rank if diagonal else n_columns)
    if n_columns > MAX_COLUMNS:
        fault = f"{n_columns:,} columns are more than the limit of {MAX_COLUMNS:,}"
        remedy = "choose fewer columns, or reduce them first (by PCA, for example)"
    elif n_components > MAX_COMPONENTS:
        fault = f"{n_components:,} components are more than the limit of {MAX_COMPONENTS:,}"
        remedy = "ask for fewer"
    elif entries > MAX_COVARIANCE_ENTRIES:
        kind = f"covariances of rank {rank:,} over" if rank else "full covariances of"
        fault = (
            f"{n_components:,} {kind} {n_columns:,} columns are more than the limit "
            f"of {MAX_COVARIANCE_ENTRIES:,} entries"
        )
        remedy = "ask for fewer factors" if rank else "use the covariance type 'diag' or 'factor'"
    else:
        return
    megabytes = 8 * (_WORKING_COPIES * entries + 512 * n_components) / 1e6
    memory = f"{megabytes / 1e3:,.1f} GB" if megabytes >= 1e3 else f"{megabytes:,.0f} MB"
    raise ValueError(f"{fault}, and the fit would need about {memory} of memory; {remedy}.")


def checked_sizes(n_components: int | Iterable[int], n_columns: int) -> tuple[int, ...]:
    """The values of K that a user named, rising."""
    sizes = set[int]()
    for K in n_components if isinstance(n_components, Iterable) else [n_components]:
        if not isinstance(K, Integral) or K < 1:
            raise ValueError(f"n_components must hold whole numbers from 1 up, not {K!r}.")
        if K > MAX_COMPONENTS:
            check_size(int(K), n_columns)
        sizes.add(int(K))
    if not sizes:
        raise ValueError("n_components is empty; give at least one number of components.")
    return tuple(sorted(sizes))
