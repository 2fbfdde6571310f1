"""The analysis on other people's packages, none of which is run.

python -m benchmarks.analysis FOLDER...   # each a package, plugin or skill
"""

import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from pi_common.analysis.reading import analyse
from pi_common.analysis.wording import suspicion_in_words
from pi_common.layouts.reading import read_folder

WORTH_TIMING = 1  # seconds. A package that takes longer is read three times

if __name__ == "__main__":
    gravest = Counter[str]()
    for top in map(Path, sys.argv[1:]):
        times: list[float] = []
        while len(times) < (3 if times and times[0] > WORTH_TIMING else 1):
            began = time.perf_counter()
            behaviour = analyse(top, read_folder(top))
            times.append(time.perf_counter() - began)
        if len(times) > 1:
            print(f"{top}: {statistics.median(times):.1f} s")
        gravest[behaviour.suspicions[0].severity if behaviour.suspicions else "none"] += 1
        for found in (each for each in behaviour.suspicions if each.severity == "high"):
            print(f"{top}: {suspicion_in_words(found)}\n    {found.evidence}")
    print(f"{gravest.total()} read. Their gravest findings: {dict(gravest)}")
