"""How large a model may be."""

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
