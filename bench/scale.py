"""Whole commands on more and more hours of speech under one memory budget, with the recall of their search.

The large corpora are perturbed copies of Mboshi. Recall is that of a segment's best exact neighbour outside the copies
of its own recording, for the half of a sample whose best such match is strongest. A segment whose k best places are all
in those copies has no such neighbour to find, even for an exact search, and is left out.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch

from bench.corpora import corpus_root
from bench.discovery import command_seconds
from bench.perturbed import perturbed_corpus, source_of
from bench.report import report
from gpu_utd import Settings, Source
from gpu_utd.corpus import read_corpus
from gpu_utd.ingest import extent_of
from gpu_utd.output.folder import SHARDS
from gpu_utd.pipeline import pipeline_for
from gpu_utd.runtime.blocks import map_blocks, slices
from gpu_utd.runtime.budget import PROGRAM
from gpu_utd.runtime.cache import Cache
from gpu_utd.search.matching import best_of, best_of_groups, masked_similarity
from gpu_utd.settings import Default
from gpu_utd.tensors import concatenated, spread_sample

CPU = torch.device("cpu")
QUERIES = 2000


def recall_of(root: Path, run: Path, copied: bool) -> dict:
    """From the run's own cache."""
    settings, corpus = Settings(device="cpu"), read_corpus(Source(str(root), translations=None))
    found = pipeline_for(settings, CPU, cache=Cache(run / SHARDS), listed=corpus)
    segments, vectors, recordings = found.segments, found.vectors, found.corpus.recordings
    rows = spread_sample(len(segments), QUERIES, CPU)
    queries, spans = vectors[rows].float(), segments[rows]

    def best(tile: slice) -> tuple[torch.Tensor, torch.Tensor]:
        similarity = masked_similarity(queries, vectors[tile].float(), spans, segments[tile])
        values, columns = best_of_groups(similarity, Default.k, found.neighbours.place)
        return values, columns + tile.start

    def best_in(part: slice) -> tuple[torch.Tensor, torch.Tensor]:
        return best_of(*concatenated(map(best, slices(part.stop, 2048, part.start)), dim=1), Default.k)

    similarity, index = best_of(*concatenated(map_blocks(best_in, slices(len(vectors), 2**17), CPU), dim=1), Default.k)
    numbers: dict[str, int] = {}
    source = torch.tensor([numbers.setdefault(source_of(each.id), len(numbers)) for each in recordings])
    recording = segments.recording[index]
    own_copy = (source[recording] == source[spans.recording, None]) & (recording != spans.recording[:, None]) & copied
    similarity, column = similarity.masked_fill(own_copy, -torch.inf).max(dim=1)
    findable = int(similarity.isfinite().sum())
    strong = similarity.topk(findable // 2).indices
    truth = index.gather(1, column[:, None])[strong]
    size = extent_of(recordings, [each.seconds or 0 for each in recordings], settings.segments)
    needs = found.footprint(size)
    return {
        "hours": size.seconds / 3600,
        "segments": len(segments),
        "recall": float((found.neighbours.index[rows[strong]] == truth).any(dim=1).float().mean()),
        "findable": findable / len(rows),
        "least GB": (PROGRAM + needs.program + needs.resident + needs.working) / 1e9,
        "disk needed GB": (needs.stored + needs.files) / 1e9,
    }


def measured(name: str, root: Path, memory: float, folder: Path) -> dict:
    with tempfile.TemporaryDirectory(dir=folder) as out:
        settings = f"corpus.root={root}", "corpus.translations=null", "device=cpu", f"memory={memory}"
        seconds = command_seconds(*settings, f"out={out}")
        manifest = json.loads(Path(out, "run.json").read_text())
        print(name, seconds, manifest["seconds"], flush=True)
        files = {(status := path.stat()).st_ino: status.st_size for path in Path(out).rglob("*")}
        return {
            "corpus": name,
            "seconds": seconds,
            "search": manifest["seconds"]["search"],
            "peak GB": manifest["peak_bytes"] / 1e9,
            "folder GB": sum(files.values()) / 1e9,
            **recall_of(root, Path(out), name != "Mboshi"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpora, which are kept, and the runs; 20 GB for ten copies")
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 2, 4, 10])
    parser.add_argument("--memory", type=float, default=8, help="the budget, in GB")
    options = parser.parse_args()
    roots = {f"{count} copies": perturbed_corpus("mboshi", count, options.folder) for count in options.copies}
    rows = []
    for name, root in {"Mboshi": corpus_root("mboshi"), **roots}.items():
        rows.append(row := measured(name, root, options.memory, options.folder))
        row["times Mboshi"] = row["seconds"] / rows[0]["seconds"]
        print(row, flush=True)
    report("scale", rows, f"memory={options.memory:g}")


if __name__ == "__main__":
    main()
