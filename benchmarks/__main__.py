"""From the repository root: python -m benchmarks [--quick] PART..."""

import argparse
import warnings

from benchmarks import calls, inference, iteration, optimum, scale, start

PARTS = {
    part.__name__: part
    for part in (
        *(calls.fits, calls.many),
        *(iteration.iteration, iteration.growth, iteration.gaps, iteration.variational),
        *(optimum.clusters, optimum.default, optimum.search),
        *(inference.bootstraps, inference.size, inference.coverage),
        *(scale.disk, scale.stream, scale.dask, scale.torch),
        *(start.startup, start.report),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("parts", nargs="+", choices=[*PARTS, "all"])
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows or repeats")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in PARTS if "all" in arguments.parts else arguments.parts:
        print(f"## {name}\n", flush=True)
        PARTS[name](10 if arguments.quick else 1)


if __name__ == "__main__":
    main()
