"""Every awkward input listed in cases.tsv gives its stated result."""

import csv
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

from gpu_utd.corpus import Decoded, Source, decode, gold_of, read_corpus
from gpu_utd.records import Skipped, Translation, Turn

LOSSY = {".mp3", ".m4a", ".ogg", ".opus"}


def cases():
    for folder in ("inputs", "annotations") if "GPU_UTD_DATA" in os.environ else ():
        with Path(os.environ["GPU_UTD_DATA"], folder, "cases.tsv").open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                yield row["case"], {**row, "folder": folder}


CASES = dict(cases())
SPEECH_SECONDS = {"real-elan-eaf": 83.706}  # cases.tsv counts a tier of section markers too


def source_of(case):
    return Source(**dict(each.removeprefix("corpus.").split("=") for each in CASES[case]["overrides"].split()))


@pytest.fixture
def run(data, monkeypatch):
    def run(case):
        monkeypatch.chdir(data / CASES[case]["folder"] / case)
        corpus = read_corpus(source_of(case))
        results = list(decode(corpus))
        read = {each.recording.id: each for each in results if isinstance(each, Decoded)}
        skipped = {each.path: each.reason for each in (*corpus.skipped, *results) if isinstance(each, Skipped)}
        return read, skipped, [*corpus.warnings, *(text for each in read.values() for text in each.warnings)]

    return run


@pytest.mark.parametrize("case", CASES)
def test_recordings_seconds_speech_and_skipped(run, case):
    expected = CASES[case]
    read, skipped, _ = run(case)
    recordings = [each.recording for each in read.values()]
    tolerance = 0.01 + 0.1 * sum(each.path.suffix in LOSSY for each in recordings)
    assert list(read) == expected["recordings"].split("|")
    assert "|".join(sorted(skipped)) == expected["skipped"]
    assert sum(each.seconds for each in recordings) == pytest.approx(float(expected["seconds"]), abs=tolerance)
    if expected["speech_seconds"]:
        speech = sum(turn.offset - turn.onset for each in recordings for turn in each.speech)
        assert speech == pytest.approx(SPEECH_SECONDS.get(case, float(expected["speech_seconds"])), abs=0.01)
    else:
        assert all(each.speech is None for each in recordings)
    for each in read.values():
        assert each.samples.dtype == np.float32
        assert 0.01 < np.abs(each.samples).max() < 1.1


def texts(read):
    return {id_: [each.text for each in decoded.recording.translations] for id_, decoded in read.items()}


def test_reasons(run):
    assert run("silent-file")[1] == {"audio/silent.wav": "silent"}
    assert list(run("empty-and-tiny")[1].values()) == ["empty", "too short: 0.010 s", "empty"]


def test_warnings(run):
    assert run("rows-without-audio")[2] == [
        "vad.txt names 1 recording with no audio under audio: lost",
        "translations.tsv names 1 recording with no audio under audio: lost",
    ]
    assert run("segment-past-end")[2] == ["walk ends at 2.25 s, before the end of 2 speech segments: 1 cut, 1 dropped"]
    for case in ("kaldi-segments", "excel-semicolons", "excel-bom-crlf", "audacity-labels", "macos-litter"):
        assert run(case)[2] == []


def test_speakers(run):
    assert [each.recording.speaker for each in run("same-name-two-folders")[0].values()] == ["N1", "S1"]
    assert [each.recording.speaker for each in run("excel-bom-crlf")[0].values()] == ["S1", "S2"]
    meeting = run("rttm-overlap")[0]["meeting"].recording
    assert [(turn.onset, turn.speaker) for turn in meeting.speech] == [(0.2, "A"), (1.3, "B"), (2.1, "A")]
    assert meeting.speaker is None
    assert [turn.speaker for turn in run("real-praat-textgrid")[0]["mary"].recording.speech] == [None]


def test_translations(run):
    assert texts(run("excel-bom-crlf")[0]) == {"item1": ["Oui, il est déjà parti."], "item2": ['Elle a dit "non".']}
    assert texts(run("excel-semicolons")[0]) == {
        "conte1": ["Le bœuf, fatigué, s’arrête."],
        "conte2": ["Il pleut; on rentre."],
    }
    assert run("decomposed-accents")[0]["canção"].recording.translations == (
        Translation(0, math.inf, "Elle chante le soir."),
    )
    assert run("elan-other-name")[0]["REC0042"].recording.translations == (
        Translation(0.15, 1.0, "The dog ran off."),
        Translation(1.2, 2.15, "Mother & child stayed."),
    )


def test_elan_time_origin(run):
    assert run("elan-time-origin")[0]["tale"].recording.speech == (Turn(1.1, 1.8, "S1"), Turn(2.05, 3.0, "S1"))


@pytest.mark.parametrize("case", [case for case in CASES if CASES[case]["folder"] == "annotations"])
def test_turns_speakers_and_translations(run, data, case):
    expected = json.loads((data / "annotations" / "expected.json").read_text(encoding="utf-8"))[case]
    read, _, warnings = run(case)
    for id_, decoded in read.items():
        turns = [[round(turn.onset, 3), round(turn.offset, 3), turn.speaker] for turn in decoded.recording.speech]
        wanted = expected["speech"][id_]  # some leave the speakers open
        assert [turn[: len(wanted[0])] for turn in turns] == wanted
        said = [[each.onset, each.offset, each.text] for each in decoded.recording.translations]
        assert said == expected.get("translations", {}).get(id_, [])
    assert bool(warnings) == (case == "elan-no-translation")


def test_an_aligners_textgrid_as_gold(data, monkeypatch):
    monkeypatch.chdir(data / "annotations" / "gold-textgrid")
    gold = gold_of(source_of("gold-textgrid"))
    assert gold.phones.labels == ("SIL", "G", "OW1", "SIL", "N", "OW1", "SIL")
    assert (gold.words.labels, gold.words.spans.ids) == (("go", "no"), ("said",))
