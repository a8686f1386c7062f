"""What the default would ask of a card with no kernels, from features to ranked pairs, counted on the pretend GPU.

Each operation is one launch, which reads its operands and writes its result once. A gather reads only what it takes,
and a scatter writes only what it puts. Sorts make several passes on a real card, so the bytes are a lower bound.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from bench.corpora import untranslated
from bench.report import RESULTS, report
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation import at_coverage, score_pairs
from gpu_utd.pipeline import pipeline_for
from gpu_utd.runtime.files import write_json
from gpu_utd.settings import Cells

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pretend_gpu import CPU, CUDA, pretend_gpu

STAGES = ("speech", "vectors", "neighbours", "trusted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="mboshi")
    parser.add_argument("--every", type=int, default=1, help="take one recording in so many, and scale the counts")
    options = parser.parse_args()
    source, settings = untranslated(options.corpus), Settings(kernels="off")
    whole, gold = read_corpus(source), gold_of(source)
    corpus = replace(whole, recordings=whole.recordings[:: options.every])
    scale = sum(each.speech_seconds for each in whole.recordings) / sum(
        each.speech_seconds for each in corpus.recordings
    )

    rows, before = [], Counter()
    with pretend_gpu() as card:
        pipeline = pipeline_for(settings, CUDA, listed=corpus)
        for stage in STAGES:
            pipeline.value(stage)
            now = Counter(bytes=card.traffic.total(), launches=card.operations.total(), waits=card.waits.total())
            # A search by cells grows as the corpus to the power 1.5; its waits, like all else, no faster than it.
            power = 1.5 if stage == "neighbours" and isinstance(pipeline.search, Cells) else 1
            rows.append({"to": stage} | {key: round((now[key] - before[key]) * scale**power) for key in now})
            before = now
        pairs, search = pipeline.pairs, pipeline.search
    report("traffic_by_stage", rows, f"{search}; most bytes in {', '.join(dict(card.traffic.most_common(4)))}")

    def ned(pairs) -> float:
        return at_coverage(score_pairs(gold, pairs, len(pairs))["curve"], 50 / scale)["ned"]

    totals = {key: sum(row[key] for row in rows) for key in before}
    totals |= {"ned": ned(pairs), "cpu_ned": ned(pipeline_for(settings, CPU, listed=corpus).pairs)}
    totals |= {
        "corpus": options.corpus,
        "scaled_from": None if options.every == 1 else f"{1 / scale:.3f} of the speech",
    }
    write_json(RESULTS / "traffic.json", totals)
    print(totals)


if __name__ == "__main__":
    main()
