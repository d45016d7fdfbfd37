"""From the repository root: python -m benchmarks [--divisor N] PART..."""

import argparse
import importlib
import pkgutil
import warnings

import benchmarks
from mixtura._engine import compiling

_NAMES = [found.name for found in pkgutil.iter_modules(benchmarks.__path__)]
_MODULES = [importlib.import_module(f"benchmarks.{name}") for name in _NAMES if name != "__main__"]
PARTS = {part.__name__: part for module in _MODULES for part in getattr(module, "PARTS", ())}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("parts", nargs="+", choices=[*PARTS, "all"])
    parser.add_argument("--divisor", type=int, default=1, help="of the rows or repeats")
    parser.add_argument("--quick", action="store_const", const=10, dest="divisor", help="10")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compiling.always()
    for name in PARTS if "all" in arguments.parts else arguments.parts:
        print(f"## {name}\n", flush=True)
        PARTS[name](arguments.divisor)


if __name__ == "__main__":
    main()
