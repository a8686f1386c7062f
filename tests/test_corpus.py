"""Folders, tiers and the published corpora, on small files in their layouts. Nothing here is decoded."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
import yaml
from builders import noise

from gpu_utd.corpus import Source, gold_of, layouts, read_corpus
from gpu_utd.errors import InputError, SettingError
from gpu_utd.records import Translation, Turn

CONF = Path(__file__).parents[1] / "conf" / "corpus"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(layouts, "find_spec", lambda name: None)


def write(name, text="x", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding=encoding)


def named(name, **settings):
    return Source(**yaml.safe_load((CONF / f"{name}.yaml").read_text()) | settings)


def by_id(source):
    return {each.id: each for each in read_corpus(source).recordings}


def rows(alignment):
    spans = alignment.spans
    return list(zip([spans.ids[i] for i in spans.recording], spans.onset, spans.offset, alignment.labels, strict=True))


def test_source_imports_no_library():
    check = "import sys, gpu_utd.corpus.source; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=CONF.parents[1]).returncode == 0


def test_root_supplies_parts_and_none_leaves_them_out():
    write("r/audio/a.wav")
    write("r/vad.txt", "a 1 2")
    write("r/gold.phn", "a.wav 0 1 SIL\na.wav 1 2 x\n")
    assert by_id(named("folder", root="r"))["a"].speech == (Turn(1, 2),)
    assert by_id(Source(root="r", vad=None))["a"].speech is None
    assert rows(gold_of(Source(root="r")).phones) == [("a", 0, 1, "SIL"), ("a", 1, 2, "x")]
    assert gold_of(Source(root="r", phones=None)) is None


def test_walk_passes_over_litter_run_folders_and_loops():
    for name in ("a/1.MOV", "a/1.WAV", "b.mkv", ".Trash/c.wav", "out/clips/d.wav", "out/run.json", "out/pairs.tsv"):
        write(f"r/{name}")
    Path("r/a/loop").symlink_to("..")
    corpus = read_corpus(Source(root="r"))
    assert [(each.id, each.path.name) for each in corpus.recordings] == [("a/1", "1.WAV"), ("b", "b.mkv")]
    assert [each.path for each in corpus.skipped] == ["r/a/1.MOV"]


def test_recordings_in_a_folder_that_out_named_are_still_read():
    for name in (
        "day/a.wav",
        "day/more/b.wav",
        "day/run.json",
        "day/pairs.tsv",
        "day/clips/1.wav",
        "day/examples/2.wav",
    ):
        write(f"r/{name}")
    assert list(by_id(Source(root="r"))) == ["day/a", "day/more/b"]
    assert list(by_id(Source(root="r/day"))) == ["a", "more/b"]


def test_recordings_beside_the_audio_folder_are_named():
    for name in ("audio/a.wav", "video/b.mp4", "2024/may/c.wav", "2024/d.wav", "notes/e.txt"):
        write(f"r/{name}")
    corpus = read_corpus(Source(root="r"))
    assert [each.id for each in corpus.recordings] == ["a"]
    assert [(each.path, each.reason) for each in corpus.skipped] == [
        ("r/2024", "2 recordings outside r/audio; corpus.audio=r reads all"),
        ("r/video", "1 recording outside r/audio; corpus.audio=r reads all"),
    ]
    assert list(by_id(Source(root="r", audio="r"))) == ["2024/d", "2024/may/c", "audio/a", "video/b"]


def test_a_recording_without_segments_is_named():
    write("r/a.wav"), write("r/b.wav"), write("r/vad.txt", "a 1 2")
    corpus = read_corpus(Source(root="r"))
    assert corpus.warnings == ("r/vad.txt has no speech for 1 recording, left out: b",)
    assert [each.path for each in corpus.skipped] == ["r/b.wav"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "set corpus.root or corpus.audio"),
        ({"root": "gone"}, "corpus.root is 'gone', which does not exist"),
        ({"root": "r", "vad": "vad.txt"}, "corpus.vad is 'vad.txt', which does not exist"),
        ({"root": "notes"}, "notes holds no audio"),
        ({"root": "r", "vad": "notes/other.txt"}, r"nothing for any recording under r \(it has z; they are a\)"),
        ({"root": "r", "unannotated": "drop"}, "corpus.unannotated is drop; it must be detect or skip"),
        ({"root": "r", "subset": "some"}, "corpus.subset is some"),
    ],
)
def test_errors(settings, message):
    write("r/a.wav"), write("notes/other.txt", "z 1 2")
    with pytest.raises((InputError, SettingError), match=message):
        read_corpus(Source(**settings))


def test_a_segment_is_cut_where_its_speaker_changes():
    write("r/a.wav"), write("r/vad.txt", "a 0 6\na 7 9\n")
    write("r/speakers.tsv", "id,start,end,speaker\na,0,2,A\na,2,3,A\na,4,7.1,B\na,7.1,9,A\n")
    assert by_id(Source(root="r"))["a"].speech == (Turn(0, 3.5, "A"), Turn(3.5, 6, "B"), Turn(7, 9, "A"))


@pytest.mark.parametrize("name", ["buckeye", "xitsonga", "mandarin", "mboshi"])
def test_an_absent_corpus_says_where_to_get_it(name):
    with pytest.raises(InputError, match=rf"^{name.title()} is not in data/{name}: [^\n]*https://[^\n]*$"):
        read_corpus(named(name))


def buckeye():
    header = "signal s0101a\ntype 0\ncomment créé\ncolor 121\nseparator ;\nnfields 1\n#\n"
    phones = (
        " 0.5 121 {B_TRANS}\n 1.0 122 IVER\n 1.2 122 ow+1\n 1.1 122 t\n\n 1.5 122 k; *\n 2.0 122 VOCNOISE\n 2.5 122\n"
    )
    words = " 1.0 122 <IVER>; S; S; null\n 1.5 122 okay; ow k ey; ow k; UH\n 2.0 122 <VOCNOISE>; U; U; null\n"
    for stem in ("s01/s0101a", "s02/s0201a/s0201a"):
        write(f"data/buckeye/{stem}.wav")
        write(f"data/buckeye/{stem}.phones", header + phones, "latin-1")
        write(f"data/buckeye/{stem}.words", header + words, "latin-1")


def test_all_of_buckeye():
    buckeye()
    source = named("buckeye", subset="all")
    recordings = by_id(source)
    assert [(id_, each.speaker, each.speech) for id_, each in recordings.items()] == [
        ("s0101a", "s01", (Turn(1.0, 1.5),)),
        ("s0201a", "s02", (Turn(1.0, 1.5),)),
    ]
    assert by_id(named("buckeye", subset="all", phones=None, words=None)) == recordings
    gold = gold_of(source)
    assert gold.phones.labels[:6] == ("SIL", "SIL", "ow", "k", "SPN", "SIL")
    assert rows(gold.words) == [("s0101a", 1.0, 1.5, "okay"), ("s0201a", 1.0, 1.5, "okay")]


def test_buckeye_subset():
    buckeye()
    with pytest.raises(InputError, match=r"pip install zerospeech-tde.*english_vad\.txt.*corpus\.subset=all"):
        read_corpus(named("buckeye"))
    write("data/buckeye/english_vad.txt", "f_id,start,end\ns0101a,1.0,1.4\n")
    assert "gold for Buckeye is missing" in read_corpus(named("buckeye")).warnings[0]
    assert gold_of(named("buckeye")).phones.spans.ids == ("s0101a",)
    write("data/buckeye/buckeye.phn", "s0101a 1.0 1.4 ow\n")
    corpus = read_corpus(named("buckeye"))
    assert [(each.id, each.speech) for each in corpus.recordings] == [("s0101a", (Turn(1.0, 1.4),))]
    assert corpus.skipped == corpus.warnings == ()
    assert rows(gold_of(named("buckeye")).phones) == [("s0101a", 1.0, 1.4, "ow")]
    assert [(id_, each.speech) for id_, each in by_id(named("buckeye", vad=None)).items()] == [("s0101a", None)]


def test_xitsonga():
    for number in ("0091", "0092"):
        write(f"data/xitsonga/nchlt_tso/audio/016/nchlt_tso_016m_{number}.wav")
    write("data/xitsonga/xitsonga_vad.txt", "nchlt_tso_016m_0091 0.77 3.19\n")
    (recording,) = read_corpus(named("xitsonga")).recordings
    assert (recording.id, recording.speaker, recording.speech) == ("nchlt_tso_016m_0091", "016m", (Turn(0.77, 3.19),))
    assert [each.speech for each in by_id(named("xitsonga", subset="all")).values()] == [None, None]


@pytest.mark.parametrize(
    ("name", "text"), [("mandarin_vad", "f_id,start,end\nA08,78,171"), ("mandarin.vad", "A08 0.78 1.71")]
)
def test_mandarin_in_frames_or_seconds(name, text):
    write("data/mandarin/train/A08.wav"), write("data/mandarin/test/1s/1.wav"), write(f"data/mandarin/{name}", text)
    (recording,) = read_corpus(named("mandarin")).recordings
    assert (recording.id, recording.speaker, recording.speech) == ("A08", "A08", (Turn(0.78, 1.71),))


def test_mboshi_repository():
    id_, out = "abiayi_2015-09-08_Dico18_1", "data/mboshi/ZRC_corpora/mboshi/5k/graphemic/out"
    for split in ("all", "train"):
        write(f"data/mboshi/full_corpus_newsplit/{split}/{id_}.wav")
        write(f"data/mboshi/full_corpus_newsplit/{split}/{id_}.fr", "Il a été là.\n")
    assert gold_of(named("mboshi")) is None
    write(f"{out}/phn/{id_}.phn", "0.0 0.5 SIL\n0.5 0.7 phn2\n0.7 0.9 phn3\n")
    write(f"{out}/wrd/{id_}.wrd", "0.5 0.9 Kyéma\n")
    (recording,) = read_corpus(named("mboshi")).recordings
    assert (recording.id, recording.speaker, recording.speech) == (id_, "abiayi", (Turn(0.5, 0.9),))
    assert recording.translations == (Translation(0, math.inf, "Il a été là."),)
    assert rows(gold_of(named("mboshi")).words) == [(id_, 0.5, 0.9, "Kyéma")]
    assert by_id(named("mboshi", translations=None))[id_].translations == ()


def test_a_diarisation_gives_speakers_to_the_segments():
    write("r/a.wav"), write("r/vad.txt", "a 1 2\na 3 5\na 8 9")
    write("who.rttm", "SPEAKER a 1 0 3.5 <NA> <NA> A <NA> <NA>\nSPEAKER a 1 3.5 2 <NA> <NA> B <NA>\n")
    speech = by_id(Source(root="r", speakers="who.rttm"))["a"].speech
    assert speech == (Turn(1, 2, "A"), Turn(3, 3.5, "A"), Turn(3.5, 5, "B"), Turn(8, 9))


@pytest.mark.parametrize(("language", "id_"), [("english", "s0019"), ("french", "F01_R")])
def test_zerospeech_2017_has_a_speaker_for_each_file(language, id_):
    (
        write(f"z/{language}/train/{id_}.wav"),
        write(f"z/{language}/test/1.wav"),
        write(f"z/{language}.vad", f"{id_} 0.5 2"),
    )
    (recording,) = read_corpus(Source(root="z", layout=language)).recordings
    assert (recording.id, recording.speaker, recording.speech) == (id_, id_, (Turn(0.5, 2),))


def test_whole_numbers_past_the_end_are_not_seconds():
    soundfile.write("a.wav", noise(3), 16_000)
    write("vad.txt", "a 0 1\na 2 99\n")
    assert by_id(Source(root="."))["a"].speech == (Turn(0, 1), Turn(2, 99))
    write("vad.txt", "a 0 1200\na 1800 2700\n")
    with pytest.raises(InputError, match=r"a time of 1800 for a, which lasts 3\.0 s; if these are milliseconds"):
        read_corpus(Source(root="."))


def kaldi_folder():
    for name in ("one", "two", "three"):
        write(f"wav/{name}.flac")
    write(
        "data/wav.scp", "r1 wav/one.flac\nr2 flac -c -d -s 'wav/two.flac' |\nr3 sox wav/three.flac -t wav - trim 5 |\n"
    )
    write("data/segments", "u1 r1 0.5 1\nu2 r1 2 3\nu3 r2 1.5 -1\n")
    write("data/utt2spk", "u1 ana\nu2 bo\nu3 u3\n")
    write("data/text", "u1 the dog\nu3 a hare\n")


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({"audio": "wav", "vad": "data"}, ["one", "two"]),
        ({"audio": "wav", "vad": "data/segments"}, ["one", "two"]),
        ({"root": "data"}, ["r1", "r2"]),
    ],
)
def test_a_kaldi_folder(settings, ids):
    kaldi_folder()
    corpus = read_corpus(Source(**settings, translations="data/text"))
    assert [(each.id, each.path.name, each.speech, each.translations) for each in corpus.recordings] == [
        (ids[0], "one.flac", (Turn(0.5, 1, "ana"), Turn(2, 3, "bo")), (Translation(0.5, 1, "the dog"),)),
        (ids[1], "two.flac", (Turn(1.5, math.inf),), (Translation(1.5, math.inf, "a hare"),)),
    ]
    assert len(corpus.skipped) == 1


def test_a_command_in_wav_scp_is_named_and_never_run():
    kaldi_folder()
    write("data/wav.scp", "r1 wav/one.flac\nr2 touch ran |\n")
    Path("data/segments").unlink(), write("data/utt2spk", "r1 ana\n")
    corpus = read_corpus(Source(root="data"))
    assert [(each.id, each.speaker, each.speech) for each in corpus.recordings] == [("r1", "ana", None)]
    assert "commands are never run" in corpus.skipped[0].reason
    assert not Path("ran").exists()
