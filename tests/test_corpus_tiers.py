"""ELAN files and TextGrids: their forms, their recordings, and which of their tiers hold what."""

import shutil
import subprocess
from pathlib import Path

import pytest
from praatio import textgrid
from pympi.Elan import Eaf
from test_corpus import by_id, in_empty_folder, rows, write  # noqa: F401

from gpu_utd.corpus import Source, gold_of, read_corpus
from gpu_utd.corpus.annotations import read_words
from gpu_utd.corpus.recordings import Names
from gpu_utd.corpus.textgrid import read_textgrid
from gpu_utd.errors import InputError
from gpu_utd.records import Translation, Turn


def grid(name, **tiers):
    document = textgrid.Textgrid(0, 9)
    for tier, entries in tiers.items():
        document.addTier(textgrid.IntervalTier(tier, entries, 0, 9))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    document.save(name, "long_textgrid", includeBlankSpaces=True)


def test_textgrid_speakers_tiers_and_translations():
    write("r/a.wav"), write("r/b.wav"), write("g/b.TextGrid", "broken")
    grid("g/a.TextGrid", Ana=[(1, 3, "x")], Ben=[(2.5, 4, "y")], French=[(1, 3, "oui")])
    corpus = read_corpus(Source(root="r", vad="g"))
    assert corpus.recordings[0].speech == (Turn(1, 3, "Ana"), Turn(3, 4, "Ben"))
    assert [each.path for each in corpus.skipped] == ["g/b.TextGrid"]
    chosen = by_id(Source(root="r", vad="g", tier="ben", translations="g", translation_tier="French"))["a"]
    assert (chosen.speech, chosen.translations) == ((Turn(2.5, 4, "Ben"),), (Translation(1, 3, "oui"),))
    with pytest.raises(InputError, match="has no tier 'Cy'; it has: Ana, Ben, French"):
        read_corpus(Source(root="r", vad="g", tier="Cy"))
    assert by_id(Source(root="r", translations="g"))["a"].translations == (Translation(1, 3, "oui"),)


def test_a_short_textgrid_with_no_last_newline_keeps_its_last_interval():
    write("r/a.wav")
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n3\n<exists>\n1\n'
    write("a.TextGrid", header + '"IntervalTier"\n"silences"\n0\n3\n2\n0\n1\n"silent"\n1\n3\n"sounding"')
    assert by_id(Source(root="r", vad="a.TextGrid"))["a"].speech == (Turn(1, 3),)


def test_elan_speakers_link_origin_and_translations():
    write("r/day 1/é.wav"), write("r/day 2/é.wav")
    eaf = Eaf()
    eaf.add_linked_file("file:///D:/x/film.mp4", mimetype="video/mp4", time_origin=9_000)
    eaf.add_linked_file("file:///D:/x/day%202/e%CC%81.wav", mimetype="audio/x-wav", time_origin=500)
    eaf.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    for speaker, start in [("Ana", 1_000), ("Ben", 2_000)]:
        eaf.add_tier(f"tx@{speaker}")
        eaf.add_annotation(f"tx@{speaker}", start, start + 1_000, "words")
        for tier in ("ft", "nt"):
            eaf.add_tier(f"{tier}@{speaker}", "child", f"tx@{speaker}")
            eaf.add_ref_annotation(f"{tier}@{speaker}", f"tx@{speaker}", start + 1, f"{tier} of {speaker}")
    eaf.to_file("story.eaf")
    (recording,) = read_corpus(Source(root="r", vad="story.eaf", translations="story.eaf", tier="tx@*")).recordings
    assert recording.id == "day 2/é"
    assert recording.speech == (Turn(1.5, 2.5, "Ana"), Turn(2.5, 3.5, "Ben"))
    assert recording.translations == (Translation(1.5, 2.5, "ft of Ana"), Translation(2.5, 3.5, "ft of Ben"))


def linked_eaf(name, absolute, relative=None):
    eaf = Eaf()
    eaf.add_linked_file(f"file:///{absolute}", relative, "audio/x-wav")
    eaf.add_annotation("default", 1_000, 2_000, name)
    write(name)
    Path(name).unlink()
    eaf.to_file(name)


@pytest.mark.parametrize(
    ("audio", "absolute", "relative", "own_file"),
    [
        ("north/01", "D:/south/01.wav", "../r/south/01.wav", False),  # the link leads into the audio folder
        ("card1/take/01", "D:/card2/take/01.wav", "../r/card2/take/01.wav", False),
        ("north/01", "D:/west/01.wav", None, False),  # to a folder that the corpus has
        ("01", "D:/west/01.wav", None, False),
        ("north/01", "D:/south/01.wav", None, True),  # to a recording that has an ELAN file of its own
        ("01", "D:/south/01.wav", None, True),
    ],
)
def test_elan_file_of_missing_audio_is_not_given_to_a_namesake(audio, absolute, relative, own_file):
    write(f"r/{audio}.wav"), write("r/west/02.wav")
    linked_eaf("elan/01.eaf", absolute, relative)
    linked_eaf("elan/02.eaf", "D:/west/02.wav")
    if own_file:
        linked_eaf("elan/own.eaf", f"D:/r/{audio}.wav")
    corpus = read_corpus(Source(root="r", translations="elan"))
    texts = {each.id: [one.text for one in each.translations] for each in corpus.recordings}
    assert texts == {audio: ["elan/own.eaf"] * own_file, "west/02": ["elan/02.eaf"]}
    assert [(each.path, "not among the recordings" in each.reason) for each in corpus.skipped] == [
        ("elan/01.eaf", True)
    ]


def test_elan_file_follows_audio_that_has_moved_and_says_so():
    write("r/day 1/tale.wav")
    linked_eaf("a.eaf", "D:/Desktop/tale.wav", "./tale.wav")
    corpus = read_corpus(Source(root="r", vad="a.eaf", speakers="a.eaf"))
    assert corpus.recordings[0].speech == (Turn(1, 2),)
    assert corpus.warnings == ("a.eaf links to ./tale.wav, which was taken to be day 1/tale",)


def test_speech_is_detected_where_a_folder_does_not_cover_it():
    for name in "abcd":
        write(f"r/{name}.wav")
    grid("g/a.TextGrid", Ana=[(1, 2, "x")]), grid("g/b.TextGrid", Ana=[]), grid("g/c.TextGrid", Ben=[(1, 2, "x")])

    def speech(**settings):
        return {id_: each.speech and len(each.speech) for id_, each in by_id(Source(root="r", **settings)).items()}

    assert speech(vad="g") == {"a": 1, "b": None, "c": 1, "d": None}
    assert speech(vad="g", tier="Ana") == {"a": 1, "b": None, "d": None}
    assert speech(vad="g", unannotated="skip") == {"a": 1, "c": 1}
    assert speech(vad="g/a.TextGrid") == {"a": 1}
    assert read_corpus(Source(root="r", vad="g")).notes == (
        "Speech from the tiers: Ana, Ben",
        "Speech detected in 2 recordings that g does not cover",
    )


@pytest.mark.skipif(not shutil.which("praat_nogui"), reason="Praat is not installed")
def test_every_form_that_praat_saves_is_the_same():
    labels = [(-0.5, 6.25e-05, 'a "1" ! [2]'), (6.25e-05, 1, "é"), (1.5, 2, "ŋ𝔞\n3")]
    document = textgrid.Textgrid(-0.5, 9)
    document.addTier(textgrid.PointTier("bell", [(1, "x")], -0.5, 9))
    document.addTier(textgrid.IntervalTier("mɔts", labels, -0.5, 9))
    document.save("a.TextGrid", "long_textgrid", includeBlankSpaces=True)
    forms = ["text", "short text", "chronological text", "binary"]
    write(
        "save.praat", 'Read from file: "a.TextGrid"\n' + "".join(f'Save as {form} file: "{form}"\n' for form in forms)
    )
    subprocess.run(["praat_nogui", "--run", "save.praat"], check=True)
    for form in forms:
        assert [(tier.name, list(tier.intervals)) for tier in read_textgrid(Path(form))] == [("mɔts", labels)]


@pytest.mark.parametrize(
    "end", ["", "0 1", '0 1 "a"', '0 1 "a" 1 2 "b" 2 3 "c"', '0 1 "a" 1 2,5 "b"', '0 1 "a" 1 "b" 2']
)
def test_a_textgrid_that_is_cut_short_or_miscounted_is_refused(end):
    write("a.TextGrid", f'"ooTextFile" "TextGrid" 0 3 <exists> 1 "IntervalTier" "words" 0 3 2 {end}')
    with pytest.raises(InputError, match="not a whole TextGrid"):
        read_textgrid(Path("a.TextGrid"))


ONE, TWO, ALL = [(1, 2, "x")], [(3, 4, "y")], [(0, 9, "z")]


@pytest.mark.parametrize(
    ("tiers", "speech"),
    [
        ({"MAU": [(0, 1, "<p:>"), *ONE, (2, 3, "h#"), (3, 4, "pau"), (4, 5, "{NS}")]}, [Turn(1, 2)]),
        ({"words": [(0, 1, "SIL"), (1, 2, "silence"), (2, 3, "[noise]")]}, [Turn(1, 2)]),
        ({"words": ONE, "Notes": TWO, "topic": ALL, "vot": TWO, "anything": ONE}, [Turn(1, 2)]),
        ({"Ana - words": ONE, "Noise - words": TWO}, [Turn(1, 2, "Ana")]),
        ({"A-speech": ONE, "B-speech": TWO}, [Turn(1, 2, "A"), Turn(3, 4, "B")]),
        ({"words auto": ONE, "words manual": ONE}, [Turn(1, 2)]),
        ({"English": ONE, "Ana": ONE, "Ben": TWO}, [Turn(1, 2, "Ana"), Turn(3, 4, "Ben")]),
        ({"MB - words": ONE, "NT - words": TWO}, [Turn(1, 2, "MB"), Turn(3, 4, "NT")]),
        ({"translation": ONE}, [Turn(1, 2)]),
    ],
)
def test_which_tiers_are_speech(tiers, speech):
    write("a.wav"), grid("a.TextGrid", **tiers)
    assert list(by_id(Source(root=".", vad="a.TextGrid"))["a"].speech) == speech


@pytest.mark.parametrize("tiers", [{"words": ONE, "door": TWO}, {"Ana": ONE, "Ben": TWO, "mood": ALL}])
def test_one_unclear_file_stops_the_run_and_lists_its_tiers(tiers):
    write("a.wav"), grid("g/a.TextGrid", words=ONE), grid("g/b.TextGrid", **tiers)
    assert read_corpus(Source(root=".", vad="g")).warnings == ("g names 1 recording with no audio under .: b",)
    write("b.wav")
    with pytest.raises(InputError, match=rf"b\.TextGrid: set corpus\.tier .* out of: {', '.join(tiers)}$"):
        read_corpus(Source(root=".", vad="g"))


def eaf(marked, **children):
    """With no more than the schema requires. A child tier has these labels on the first annotation."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{second}" TIME_VALUE="{second}000.0"/>' for second in range(9))
    value = (
        "<ANNOTATION><{0} ANNOTATION_ID='{1}' {2}><ANNOTATION_VALUE>{3}</ANNOTATION_VALUE></{0}></ANNOTATION>".format
    )
    top = "".join(
        value("ALIGNABLE_ANNOTATION", f"a{number}", f"TIME_SLOT_REF1='t{onset}' TIME_SLOT_REF2='t{offset}'", label)
        for number, (onset, offset, label) in enumerate(marked)
    )
    below = "".join(
        f"<TIER TIER_ID='{name}' PARENT_REF='Ana'>"
        + "".join(
            value("REF_ANNOTATION", f"{name}{label}", "ANNOTATION_REF='a0'", label) for label in labels.split("|")
        )
        + "</TIER>"
        for name, labels in children.items()
    )
    body = f"<LICENSE/><TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID='Ana'>{top}</TIER>{below}"
    write("a.wav"), write("a.eaf", f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>")


@pytest.mark.parametrize(
    ("marked", "speech"),
    [
        ([(1, 2, ""), (3, 4, "x")], (Turn(1, 2), Turn(3, 4))),
        ([(1, 2, ""), (2, 4, "")], (Turn(1, 4),)),
        ([(0, 1, ""), (1, 2, "x"), (2, 8, "")], (Turn(1, 2),)),
    ],
)
def test_blank_annotations_are_speech_unless_they_fill_the_tier(marked, speech):
    eaf(marked)
    assert by_id(Source(root=".", vad="a.eaf"))["a"].speech == speech


@pytest.mark.parametrize(
    ("children", "expected"),
    [
        ({}, []),
        ({"parts": "los|perros"}, []),
        ({"translation": "DEF.PL dog-PL"}, []),
        ({"notes": "a door closes"}, []),
        ({"translation": "noise"}, ["noise"]),
        ({"child": "The dogs run."}, ["The dogs run."]),
        ({"A_word-gls-en": "the|dogs", "A_phrase-gls-en": "Dogs.", "A_phrase-lit-en": "the dogs"}, ["Dogs."]),
        ({"tidied": "Los perros corren."}, "tidied"),
        ({"gloss": "dog"}, "gloss"),
        ({"ft-en": "Dogs.", "ft-fr": "Chiens."}, "ft-en, ft-fr"),
    ],
)
def test_which_tiers_are_translations(children, expected):
    eaf([(1, 2, "los perros corren")], **children)
    source = Source(root=".", vad="a.eaf", translations="a.eaf")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=rf"set corpus\.translation_tier .* out of: {expected}$"):
            read_corpus(source)
    else:
        assert [each.text for each in by_id(source)["a"].translations] == expected


@pytest.mark.parametrize(
    "text",
    [
        "tx||1.0|2.5|un\nft||1.0|2.5|one\ngesture||0.0|9.0|wave\n",
        "tx|01|1.0|2.5|un\nft|01|1.0|2.5|one\n",
        "Title\n\ntx|1000|2500|1500|7\nft|1000|2500|1500|one\n",
        "tx||00:00:01.000|1.0|1000|00:00:01:00|00:00:02.500|2.5|2500|00:00:02:12|un\n"
        "ft||00:00:01.000|1.0|1000|00:00:01:00|00:00:02.500|2.5|2500|00:00:02:12|one\n",
        "Begin Time - msec|End Time - msec|tx|ft|gesture\n1000|2500|un|one|\n0|9000|||wave\n",
        "Temps de départ - ss.msec|Temps de fin - ss.msec|tx|ft\n1.0|2.5|un|one\n",
        "tmin|tier|text|tmax\n1|words|un|2.5\n1|translation|one|2.5\n0|notes|rain|9\n",
    ],
)
@pytest.mark.parametrize("delimiter", "\t,")
def test_tables_of_tiers(text, delimiter):
    write("a.wav"), write("a.txt", text.replace("|", delimiter))
    recording = by_id(Source(root=".", vad="a.txt", translations="a.txt"))["a"]
    assert [(turn.onset, turn.offset) for turn in recording.speech] == [(1, 2.5)]
    assert recording.translations == (Translation(1, 2.5, "one"),)


@pytest.mark.parametrize(
    "text",
    [
        '"#file:///D:/my%20tapes/a.wav -- offset: 0, duration: 00:00:09.000 / 9.000 / 9000"\n\ntx\tAna\t1.0\t2.5\tun\n',
        "tx\tAna\t1.0\t2.5\tun\ta.eaf\tD:/elan/a.eaf\n",
    ],
)
def test_an_export_names_its_recording(text):
    write("a.wav"), write("export.txt", text)
    assert by_id(Source(root=".", vad="export.txt"))["a"].speech == (Turn(1, 2.5, "Ana"),)


def test_gold_from_an_aligner_needs_no_audio_and_must_be_whole():
    grid("g/s1/a.TextGrid", **{"ORT-MAU": [(1, 3, "go")], "MAU": [(0, 1, "<p:>"), (1, 2, "g"), (2, 3, "spn")]})
    gold = gold_of(Source(phones="g", words="g"))
    assert rows(gold.phones) == [("a", 0, 1, "SIL"), ("a", 1, 2, "g"), ("a", 2, 3, "SPN"), ("a", 3, 9, "SIL")]
    assert rows(gold.words) == [("a", 1, 3, "go")]
    grid("g/b.TextGrid", sentences=ONE)
    with pytest.raises(InputError, match=r"b\.TextGrid has no tier named 'phones'; it has: sentences"):
        gold_of(Source(phones="g"))


def test_known_words():
    grid("g/a.TextGrid", **{"Ana - words": [(0, 1, "sil"), *ONE, (2, 3, "spn")], "Ana - phones": TWO})
    grid("g/b.TextGrid", terms=[(0, 1, "12"), *TWO], glosses=ONE)
    found = read_words(Path("g"), Names({id_: Path(f"{id_}.wav") for id_ in "ab"}))
    assert found.by_id == {"a": [Translation(1, 2, "x")], "b": [Translation(3, 4, "y")]}
