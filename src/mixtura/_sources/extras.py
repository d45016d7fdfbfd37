"""Libraries that only some routes need."""

import importlib


def require(extra: str, *modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs mixtura's [{extra}] extra; install it from a clone of mixtura with: "
            f'pip install ".[{extra}]"'
        ) from error
