"""Tables as people and spreadsheets save them give the same result, or a message that names the cause."""

import math
from pathlib import Path

import pytest

from gpu_utd.corpus import read_gold
from gpu_utd.corpus.annotations import read_speakers, read_speech, read_translations
from gpu_utd.corpus.recordings import Names
from gpu_utd.errors import InputError
from gpu_utd.records import Translation, Turn

NAMES = Names(
    {id_: Path(f"/field/audio/{id_}.wav") for id_ in ("été", "a", "a 2", "007", "# x", "north/01", "south/01")}
)


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "été 0.5 61.25",
        "  été   0.5\t61.25 \r",
        "# made on Monday\nété 0.5 61.25 hello\n",
        "utt1 été 0.5 61.25\n",
        "été,0.5,61.25,,\r\n,,\r\n",
        "sep=;\nMes contes;;\n\nFichier;Début;Fin\nété.WAV;0,5;61,25\n",
        'id,start,end\n"été","0,5","61,25"\n',
        "end\tnote\tstart\tfile name\n61.25\tx\t0.5\tD:\\audio\\été.wav\n",
        "id,start,duration\nété,0.5,60.75\n",
        "id,start (ms),end (ms)\nété,500,61250\n",
        "story,start,end\nÉté,0:00.5,0:01:01.25\n",
        ",utt,recording_id,start_time,end_time\n0,u1,été,0.5,61.25\n",
        '"id" "start" "end"\n"été" 0.5 61.25\n',
        "id|start|end\nété|0.5 s|61.25 s\nid|start|end\n",
    ],
)
def test_forms_of_one_segment(table, text, encoding):
    found = read_speech(table(text, encoding=encoding), NAMES)
    assert (found.by_id, found.strangers) == ({"été": [Turn(0.5, 61.25)]}, {})


def test_ids_as_people_write_them(table):
    found = read_speech(table("a 2 1 2\na 3 4\n7 1 2\nnorth\\01 1 2\neast/01.wav 1 2\n"), NAMES)
    assert found.by_id == {"a 2": [Turn(1, 2)], "a": [Turn(3, 4)], "007": [Turn(1, 2)], "north/01": [Turn(1, 2)]}
    assert list(found.strangers) == ["east/01.wav"]


def test_audacity_labels_whose_times_look_like_ids(table):
    assert read_speech(table("7.000000\t8.000000\t9\n", "a.txt"), NAMES).by_id == {"a": [Turn(7, 8)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\na 3 four\n", "line 2: the offset is 'four'"),
        ("a one 2\na 3 4\n", "line 1: the onset is 'one'"),
        ("a 1 2\n\na 3\n", "line 3: the offset is ''"),
        ("a 2.5 0.5\n", "line 1: the span ends at 0.5, before it starts at 2.5"),
        ("a\t0.5\t1.5\na\t2.5\t1,234\n", "line 2: the comma in '1,234' is ambiguous"),
        ("a,0,25,1,5\n", "line 1: 5 cells where 3 belong"),
        ("id,start,end\na,1,2\n,3,4\n", "line 3: the row names no recording"),
        ("id,start,other\na,1,2\n", "which column is the offset"),
        ("01 1 2\n", "'01' could be any of north/01, south/01"),
        ("nothing of use\n", "line 1: expected the columns 'id onset offset'"),
    ],
)
def test_faults_are_named(table, text, message):
    with pytest.raises(InputError, match=message):
        read_speech(table(text), NAMES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a Yes, he left; truly\n", "Yes, he left; truly"),
        ("id,translation\na,Yes, he left\n", "Yes, he left"),
        ('a\t"Go," he said\nété\t"No\n', '"Go," he said'),
        ('id,French\na,"two\nlines"\n', "two\nlines"),
        ("id\ttext\ttranslation\na\tnuka\tdog\n", "dog"),
        ("a\ttranslation\n", "translation"),
        ("a\t12\n", "12"),
    ],
)
def test_translations_stay_text(table, text, expected):
    assert read_translations(table(text), NAMES).by_id["a"] == [Translation(0, math.inf, expected)]


@pytest.mark.parametrize("text", ["a\t1\t2.5\tthe dog\n", "a 1 2.5 the dog\n", "id;end;start;gloss\na;2,5;1;the dog"])
def test_timed_translations(table, text):
    assert read_translations(table(text), NAMES).by_id == {"a": [Translation(1, 2.5, "the dog")]}


def test_choosing_the_translation_column(table):
    path = table("id,French,English\na,chien,dog\n")
    assert read_translations(path, NAMES, "english").by_id["a"][0].text == "dog"
    with pytest.raises(InputError, match="which column is the translation"):
        read_translations(path, NAMES)


def test_speakers(table):
    found = read_speakers(table("Age,Speaker ID,File\n40,01,a\n"), NAMES)
    assert found.by_id == {"a": [Turn(0, math.inf, "01")]}


@pytest.mark.parametrize("text", ["b 0 1 SIL\na 1 2.5 NA\n", "file,onset,offset,phone\r\nb,0,1,SIL\r\na,1,2.5,NA\r\n"])
def test_gold_keeps_every_row(table, text):
    phones = read_gold(table(text), None).phones
    assert (phones.spans.ids, phones.labels) == (("b", "a"), ("SIL", "NA"))
    assert (phones.spans.onset.tolist(), phones.spans.offset.tolist()) == ([0, 1], [1, 2.5])


def test_one_bad_time_does_not_turn_timed_translations_into_text(table):
    with pytest.raises(InputError, match="line 2: the offset is 'x'"):
        read_translations(table("a\t1\t2\tdog\na\t3\tx\tcat\na\t5\t6\thare\n"), NAMES)
    found = read_translations(table("a 10 20 goats\nété a dog\n007 a hare\n"), NAMES)
    assert found.by_id["a"] == [Translation(0, math.inf, "10 20 goats")]


def test_points_between_thousands(table):
    assert read_speech(table("a;0,5;1,125\na;2;1.234,5\n"), NAMES).by_id["a"] == [Turn(0.5, 1.125), Turn(2, 1234.5)]


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_stray_quotation_mark_swallows_no_rows(table, delimiter):
    found = read_translations(table('a|"Go\nété|the dog\n007|he said"\n'.replace("|", delimiter)), NAMES)
    assert [each[0].text for each in found.by_id.values()] == ['"Go', "the dog", 'he said"']


def test_a_huge_cell(table):
    text = "dog " * 50_000 + "end"
    assert read_translations(table(f'a\t"{text}"\n'), NAMES).by_id["a"][0].text == text


@pytest.mark.parametrize("delimiter", "\t, ")
def test_a_recording_whose_name_begins_like_a_comment(table, delimiter):
    found = read_speech(table("# by Ana\n# x|1|2\n# a|1|2\n".replace("|", delimiter)), NAMES)
    assert (found.by_id, found.strangers) == ({"# x": [Turn(1, 2)]}, {})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("狗", "gbk"), ("他已经走了", "gbk"), ("狗跑了", "big5"), ("Собака", "cp1251"), ("개가", "cp949")],
)
def test_other_code_pages_are_refused(table, text, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_translations(table("007\tthe dog\n" * 99 + f"a\t{text}\n", encoding=encoding), NAMES)
    assert read_translations(table("a\t« à » canção\n", encoding="cp1252"), NAMES).by_id["a"][0].text == "« à » canção"


def test_pause_labels_and_points_are_not_speech(table):
    path = table("0.0\t1.0\tsil\n1.0\t2.0\tdog\n2.5\t2.5\there\n3.0\t4.0\t\n", "a.labels.txt")
    assert read_speech(path, NAMES).by_id == {"a": [Turn(1, 2), Turn(3, 4)]}


def test_labels_named_after_no_recording(table):
    assert list(read_speech(table("0.5\t1.5\tdog\n", "a.2.txt"), NAMES).strangers) == ["a.2"]


@pytest.mark.parametrize(
    "text",
    [
        "SPKR-INFO a 2 1 <NA> <NA> <NA> unknown Ana B <NA>\nSPEAKER a 2 1 1.0 1.5 <NA> <NA> Ana B <NA> <NA>\n",
        ";; made on Monday\nSPEAKER\ta 2\t1\t1\t1.5\t<NA>\t<NA>\tAna B\t0.93\n",
        "SPEAKER waveform 1 1.0 1.5 <NA> <NA> Ana B <NA> <NA>\n",
    ],
)
def test_rttm(table, text):
    assert read_speech(table(text, "a 2.rttm"), NAMES).by_id == {"a 2": [Turn(1, 2.5, "Ana B")]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.srt",
            "1\r\n00:00:01,000 --> 00:00:02,500 X1:4\r\n{\\an8}<i>Ana &\r\n12</i>\r\n2\r\n0:0:3,0 --> 0:0:4,0\r\n7",
        ),
        (
            "a.en.vtt",
            "WEBVTT\n\nNOTE 1\n\nfirst\n00:01.000 --> 00:02.500 line:0\n<c.red>Ana</c> &amp;<00:02.000> 12\n\n"
            "NOTE 2\n\nsecond\n00:03.000 --> 00:04.000\n7\n",
        ),
    ],
)
def test_subtitles(table, name, text):
    assert read_translations(table(text, name), NAMES).by_id["a"] == [
        Translation(1, 2.5, "Ana & 12"),
        Translation(3, 4, "7"),
    ]


def test_of_whispers_files_for_one_recording_one_is_read(table):
    table("Good morning.\n", "a.txt"), table("WEBVTT\n\n00:00.000 --> 00:09.000\nx\n", "a.vtt")
    table("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ana>x\n\n00:03.000 --> 00:04.000\n[Music]\n", "007.vtt")
    found = read_speech(table("start\tend\ttext\n0\t1200\tGood morning.\n", "a.tsv").parent, NAMES)
    assert (found.by_id, found.skipped) == ({"a": [Turn(0, 1.2)], "007": [Turn(1, 2, "Ana")]}, [])
