"""What the default would ask of a card with no kernels, from features to ranked pairs, counted on the pretend GPU.

Each operation is one launch, which reads its operands and writes its result once. A gather reads only what it takes,
and a scatter writes only what it puts. Sorts make several passes on a real card, so the bytes are a lower bound.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from bench.corpora import untranslated
from bench.report import RESULTS, report
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import at_coverage
from gpu_utd.pipeline import pipeline_for
from gpu_utd.runtime.files import write_json

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pretend_gpu import CPU, CUDA, pretend_gpu

STAGES = {"features": "speech", "embedding": "vectors", "search": "neighbours", "selection": "trusted"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="mboshi")
    source, settings = untranslated(name := parser.parse_args().corpus), Settings(kernels="off")
    corpus, gold, rows, totals = read_corpus(source), gold_of(source), [], Counter()
    with pretend_gpu() as card:
        pipeline = pipeline_for(settings, CUDA, listed=corpus)
        for stage, result in STAGES.items():
            pipeline.value(result)
            now = Counter(bytes=card.traffic.total(), launches=card.operations.total(), waits=card.waits.total())
            rows.append({"stage": stage, **(now - totals)})
            totals = now
        pairs, search = pipeline.pairs, pipeline.search
    busiest = [f"{place} {size / 1e9:.0f} GB" for place, size in card.traffic.most_common(5)]
    report("traffic_by_stage", rows, f"{search}; {', '.join(busiest)}")
    found = {"ned": pairs, "cpu_ned": pipeline_for(settings, CPU, listed=corpus).pairs}
    scores = {key: 100 * at_coverage(gold, each, 0.5)["ned"] for key, each in found.items()}
    write_json(RESULTS / "traffic.json", result := {"corpus": name, **totals, "peak_bytes": card.peak, **scores})
    print(result)


if __name__ == "__main__":
    main()
