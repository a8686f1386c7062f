"""`segments=syllables` against the grid: the search's time, and NED at coverage 50.

`python -m bench.syllables [--corpora mboshi librispeech]`
"""

import argparse

import torch

from bench.corpora import untranslated
from bench.report import report
from gpu_utd import Settings
from gpu_utd.corpus import gold_of, read_corpus
from gpu_utd.evaluation.curve import rank_pairs
from gpu_utd.evaluation.transcription import phone_timeline
from gpu_utd.pipeline import match_speech, read_speech
from gpu_utd.runtime.device import choose_device, wait_for
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.settings import choice_name
from gpu_utd.settings.stages import Grid, Syllables
from gpu_utd.tensors import in_seconds


def measure(name: str) -> list[dict[str, object]]:
    source, device = untranslated(name), choose_device(Settings.device)
    corpus, speech = read_speech(read_corpus(source), Settings(), device)
    gold, ids = gold_of(source), tuple(each.id for each in corpus.recordings)
    match_speech(speech, Settings(segments=Syllables()), Stopwatch())  # loads the compiled loops, outside the timings
    rows = []
    for segments in (Grid(), Syllables()):
        watch = Stopwatch(wait=lambda: wait_for(device))
        found = match_speech(speech, Settings(segments=segments), watch)
        ranking = rank_pairs(phone_timeline(gold), in_seconds(found.matches, found.segments, speech.stretches, ids))
        half, trusted = ranking.point(ranking.depth(0.5)), ranking.point(found.trusted)
        shares = {
            "NED at 50": half["ned"],
            "first-pair NED": half["first_pair_ned"],
            "trusted NED": trusted["ned"],
            "trusted coverage": trusted["coverage"],
            "most coverage": ranking.point(len(found.matches))["coverage"],
        }
        rows.append(
            {"corpus": name, "segments": choice_name(segments), "count": len(found.segments)}
            | {key: round(100 * share, 1) for key, share in shares.items()}
            | {"search s": watch.seconds["search"], "frames to pairs s": sum(watch.seconds.values())}
        )
    return [{**row, "search speed-up": rows[0]["search s"] / row["search s"]} for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", default=["mboshi", "librispeech"])
    with torch.no_grad():
        rows = [row for name in parser.parse_args().corpora for row in measure(name)]
    report("syllables", rows, "PLP, no translations, search=auto.")
