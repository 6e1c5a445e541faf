"""Count how often the inspector names a planted bug by its cause first, and any false alarms."""

import argparse
import warnings

import torch

from benchmarks.report import print_table
from tests.diagnostics.corpus import held_out
from tests.diagnostics.corpus.faults import FAULTS
from tests.diagnostics.corpus.healthy import HEALTHY
from tests.diagnostics.corpus.references import REFERENCES

PARTS = {
    "known": (FAULTS, HEALTHY),
    "references": ((), REFERENCES),
    "held_out": (held_out.FAULTS, held_out.HEALTHY),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    options, rows = parser.parse_args(), []
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for part in options.parts:
        (faults, healthy), seeds = PARTS[part], range(options.seeds)
        named = alarms = 0
        for fault, seed in ((each, seed) for each in faults for seed in seeds):
            kinds = fault.run(seed).kinds
            named += kinds[:1] == [fault.kind]
            if kinds[:1] != [fault.kind]:
                print(f"Missed: {fault.kind}, {fault.name}, seed {seed}: {kinds}", flush=True)
        for name, seed in ((each, seed) for each in healthy for seed in seeds):
            if findings := healthy[name](seed).findings:
                alarms += 1
                print(f"False alarm: {name}, seed {seed}: {findings[0]}", flush=True)
        counts = (
            f"{named} of {len(faults) * len(seeds)}",
            f"{alarms} of {len(healthy) * len(seeds)}",
        )
        rows.append([part, *counts])
    print_table(["", "Named by their cause first", "False alarms"], rows)


if __name__ == "__main__":
    main()
