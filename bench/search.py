"""Our CPU search against tuned FAISS indexes, at equal recall, building included.

Recall is that of the best non-overlapping neighbour, for the half of a sample of segments whose best match is
strongest. Each index is built in full and tuned on the sample; its time for all queries is scaled from whole blocks of
them. The fastest then runs in full, for its real time and its NED.
"""

import argparse

import torch

from bench.corpora import untranslated
from bench.report import report, timed
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.embedding.choice import make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.evaluation import at_coverage
from gpu_utd.pipeline import read_speech
from gpu_utd.runtime.blocks import map_blocks, slices
from gpu_utd.search.choice import all_neighbours
from gpu_utd.search.faiss import HITS_PER_PLACE, TRAINING_SAMPLE, load_faiss
from gpu_utd.search.matching import best_of, best_of_groups, masked_similarity, place_size
from gpu_utd.segments.choice import cut_segments
from gpu_utd.selection.ranking import rank_pairs
from gpu_utd.settings import Default, Faiss, Sweep
from gpu_utd.tensors import concatenated, in_seconds, spread_sample

CPU = torch.device("cpu")
RECALL = 0.95
HITS = Default.k * HITS_PER_PLACE
PROBES = [f"nprobe={probes}" for probes in (8, 12, 14, 16, 18, 20, 22, 24, 28, 32, 40, 48, 64, 96, 128)]
EFFORTS = [f"efSearch={effort}" for effort in (16, 24, 32, 40, 48, 64, 96, 128)]
INDEXES = {
    "IVF2048,Flat": PROBES,
    "IVF2048,PQ64x4fs,RFlat": PROBES,
    "IVF4096,PQ64x4fs,RFlat": PROBES,
    "IVF2048,PQ32x4fs,RFlat": [f"{probes},k_factor_rf=2" for probes in PROBES],
    "IVF1024,PQ32x4fs,RFlat": [f"{probes},k_factor_rf=2" for probes in PROBES],
    "HNSW16": EFFORTS,
    "HNSW16,SQ8": EFFORTS,
}


class Task:
    def __init__(self, name: str) -> None:
        source, settings = untranslated(name), Settings()
        self.gold = gold_of(source)
        self.corpus, self.speech = read_speech(read_corpus(source), settings, CPU)
        self.segments = cut_segments(self.speech, settings.segments)
        embedder = make_embedder(self.speech, self.segments, settings)
        self.vectors = embed_all(embedder, self.speech.frames, self.segments, torch.half)
        self.queries, self.truth = self._best_neighbours()

    def _best_neighbours(self) -> tuple[torch.Tensor, torch.Tensor]:
        rows = spread_sample(len(self.vectors), 6000, CPU)
        queries, spans = self.vectors[rows].float(), self.segments[rows]

        def best(tile: slice) -> tuple[torch.Tensor, torch.Tensor]:
            similarity = masked_similarity(queries, self.vectors[tile].float(), spans, self.segments[tile])
            values, columns = best_of_groups(similarity, 1, place_size(self.segments))
            return values, columns + tile.start

        similarity, index = best_of(*concatenated(map_blocks(best, slices(len(self.vectors), 1024), CPU), dim=1), 1)
        strong = similarity[:, 0].topk(len(rows) // 2).indices
        return rows[strong], index[strong]

    def recall(self, found: torch.Tensor) -> float:
        return float((found == self.truth).any(dim=1).float().mean())

    def full_run(self, search: Faiss | Sweep) -> dict:
        neighbours, seconds = timed(lambda: all_neighbours(self.vectors, self.segments, search, Default.k))
        ids = tuple(recording.id for recording in self.corpus.recordings)
        pairs = in_seconds(
            rank_pairs(neighbours, self.speech, self.segments), self.segments, self.speech.stretches, ids
        )
        point = at_coverage(self.gold, pairs, 0.5)
        return {
            "search": f"{search}, in full",
            "recall": self.recall(neighbours.index[self.queries]),
            "seconds": seconds,
            "NED at 50": 100 * point["ned"],
            "first-pair NED": 100 * point["first_pair_ned"],
        }


def tuned(task: Task, name: str) -> tuple[Faiss, dict]:
    """An index at the cheapest setting that reaches the recall."""
    faiss, vectors = load_faiss(CPU), task.vectors.float()
    index = faiss.index_factory(vectors.shape[1], name, faiss.METRIC_INNER_PRODUCT)
    training = vectors[spread_sample(len(vectors), TRAINING_SAMPLE, CPU)]
    _, building = timed(lambda: (index.train(training), index.add(vectors)))
    for parameters in INDEXES[name]:
        faiss.ParameterSpace().set_index_parameters(index, parameters)
        if (recall := task.recall(index.search(vectors[task.queries], HITS)[1])) >= RECALL:
            break
    sample = torch.cat([part[:4096] for part in vectors.chunk(8)])
    searching = timed(lambda: index.search(sample, HITS))[1] * len(vectors) / len(sample)
    row = {"search": f"{name} {parameters}", "recall": recall, "seconds": building + searching, "build": building}
    print(row, flush=True)
    return Faiss(name, parameters), row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="mboshi")
    parser.add_argument("--indexes", nargs="+", default=list(INDEXES), choices=INDEXES)
    options = parser.parse_args()
    task = Task(options.corpus)
    ours = task.full_run(Sweep())
    print(ours, flush=True)
    peers = [tuned(task, name) for name in options.indexes]
    fastest, _ = min(peers, key=lambda peer: (peer[1]["recall"] < RECALL, peer[1]["seconds"]))
    rows = [ours, task.full_run(fastest), *(row for _, row in peers)]
    report(
        "search",
        [{**row, "times ours": row["seconds"] / ours["seconds"]} for row in rows],
        f"{len(task.vectors):,} segments",
    )


if __name__ == "__main__":
    main()
