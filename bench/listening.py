"""What the report, a query's page and the exports cost, for a lexicon of a given size laid over a real corpus.

python -m bench.listening [CORPUS] [--terms N] [--occurrences N] [--every N] [--keep FOLDER]
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench.corpora import corpus_root
from bench.report import report, timed
from gpu_utd import Source
from gpu_utd.corpus import Decoded, decode, read_corpus
from gpu_utd.output.clips import taped
from gpu_utd.output.export import export
from gpu_utd.output.folder import FORMAT, MANIFEST
from gpu_utd.output.report import REPORT, write_query_page, write_report
from gpu_utd.output.tables import decimals, fragment_columns, write_recordings, write_table
from gpu_utd.records import Corpus, Fragments, Gloss, Recording, Terms
from gpu_utd.runtime.files import write_json

DRAWN = "document.querySelector('#occurrences canvas')?.hasAttribute('width')"
NAME = "() => { transcribe([shownWord()], 'word'); document.body.offsetHeight; }"
SEARCH = "() => { byId('search').value = 'ma'; listTerms(); document.body.offsetHeight; }"


def random_terms(recordings: Sequence[Recording], terms: int, occurrences: int) -> tuple[Terms, list[Gloss]]:
    """Seeded spans of the speech, in terms whose sizes fall off as words' do."""
    random = np.random.default_rng(0)
    turns = np.array([(n, turn.onset, turn.offset) for n, each in enumerate(recordings) for turn in each.speech or ()])
    lengths = turns[:, 2] - turns[:, 1]
    number, start, end = turns[random.choice(len(turns), occurrences, p=lengths / lengths.sum())].T
    length = np.minimum(random.uniform(0.2, 0.5, occurrences), end - start)
    onset = start + random.random(occurrences) * (end - start - length)
    fragments = Fragments(tuple(each.id for each in recordings), number.astype(np.int64), onset, onset + length)
    share = 1 / np.arange(10, terms + 10)
    label = np.arange(terms).repeat(2 + random.multinomial(occurrences - 2 * terms, share / share.sum()))
    words = [word for each in recordings for said in each.translations for word in said.text.split()] or ["gloss"]
    glosses = [Gloss(term, words[random.integers(len(words))], p) for term in range(terms) for p in (0.6, 0.2)]
    speakers = tuple(recordings[each].speaker for each in fragments.recording)
    return Terms(fragments, label, speakers, random.random(occurrences)), glosses


def write_run(folder: Path, recordings: Sequence[Recording], terms: Terms, glosses: Sequence[Gloss]) -> None:
    write_recordings(folder / "recordings.tsv", recordings)
    columns = {"term": terms.label, **fragment_columns(terms.fragments), "speaker": terms.speaker}
    write_table(folder / "terms.tsv", {**columns, "score": decimals(terms.score)})
    write_table(folder / "glosses.tsv", {key: [getattr(each, key) for each in glosses] for key in vars(glosses[0])})
    write_json(folder / MANIFEST, {"format": FORMAT})


def in_browser(path: Path) -> list[dict[str, object]]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opening = timed(lambda: (page.goto(path.as_uri()), page.wait_for_function(f"() => {DRAWN}")))[1]
        naming = timed(lambda: page.evaluate(NAME))[1]
        searching = timed(lambda: page.evaluate(SEARCH))[1]
    return [
        {"step": "open in Chromium, to the first spectrogram", "seconds": opening},
        {"step": "name the first term", "seconds": naming},
        {"step": "the first search", "seconds": searching},
    ]


def measure(folder: Path, options: argparse.Namespace) -> None:
    rows: list[dict[str, object]] = []

    def step(name: str, work: Callable[[], object], made: str) -> None:
        before = time.process_time()
        rows.append({"step": name, "seconds": timed(work)[1], "CPU seconds": time.process_time() - before})
        paths = [path for path in folder.glob(made) if path.is_file()]
        rows[-1] |= {"files": len(paths), "MB": sum(path.stat().st_size for path in paths) / 1e6}

    corpus = Corpus(read_corpus(Source(str(corpus_root(options.corpus)))).recordings[:: options.every])
    heard = [(each.recording, each.samples) for each in decode(corpus) if isinstance(each, Decoded)]
    recordings = [recording for recording, _ in heard]
    terms, glosses = random_terms(recordings, options.terms, options.occurrences)
    write_run(folder, recordings, terms, glosses)
    step("save the speech as it is decoded", lambda: list(taped(heard, folder / "tape")), "tape/*")
    step("write the report", lambda: write_report(folder, recordings, terms, glosses, [folder / "tape"]), REPORT)
    nearest = (recordings[0], 0.5, 1.0), recordings, terms.fragments[:20], terms.score[:20]
    step("a query's page of 20", lambda: write_query_page(folder / "query.html", *nearest), "query.html")
    step("export", lambda: export(folder), "[ep][lr]a*/**/*")
    if shutil.which("chromium"):
        rows += in_browser(folder.resolve() / REPORT)
    hours = sum(each.speech_seconds for each in recordings) / 3600
    sizes = f"{options.terms:,} terms, {options.occurrences:,} occurrences"
    report("listening", rows, f"{options.corpus}: {len(recordings):,} recordings, {hours:.2f} h of speech, {sizes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="mboshi")
    parser.add_argument("--terms", type=int, default=10_000)
    parser.add_argument("--occurrences", type=int, default=80_000)
    parser.add_argument("--every", type=int, default=1, help="take every Nth recording")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the files")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.keep or Path(scratch), options)


if __name__ == "__main__":
    main()
