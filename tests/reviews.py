"""Small runs, reviews and tables for the tests of the review, the pages and the exports."""

import json
import shutil
from pathlib import Path

import numpy as np
from builders import folder_of

from gpu_utd.corpus.elan import read_elan
from gpu_utd.corpus.recordings import Names
from gpu_utd.corpus.textgrid import read_textgrid
from gpu_utd.output.folder import FORMAT
from gpu_utd.output.naming import name_terms
from gpu_utd.output.tables import read_recordings, write_glosses, write_lexicon, write_recordings, write_terms
from gpu_utd.records import Fact, Fragments, Terms

FORMAT_1 = Path(__file__).with_name("format_1_review")
HEADER = "file\tonset\toffset\ttranscription\tverdict\n"

# The page and export must read each of these as SPREADSHEET_FACTS.
SPREADSHEET_FACTS = (Fact("long", 1.0, 1.4, "é, à"), Fact("long", 13.0, 13.5, "", False))
SPREADSHEETS = [
    text.encode(encoding)
    for text, encoding in [
        (f'{HEADER}long\t1.000\t1.400\t"é, à"\t\nlong\t13.000\t13.500\t\tno\n', "utf-8-sig"),
        (f"{HEADER}long\t1\t1.4\te\u0301, a\u0300\tYES\r\nlong\t0:13\t0:13.5\t\tFALSE\r\n\t\t\t\r\n", "utf-16"),
        (
            "sep=;\nMes mots;;;\n\nFile;Onset;Offset;Transcription;Verdict\nlong;1;1,4;é,\xa0à;\nlong;13;13,5;;no\n",
            "cp1252",
        ),
        ('note,verdict,word,end,start,recording\nsure,,"é, à",1.4,1,long\nto do,,,,,\n,no,,13.5,13,long\n', "utf-8"),
        (
            f"{HEADER}long\t1\t1.4\té, à\t\nTo check\nTotal\t14\t14.9\t1\t1\nlong\t13\t13.5\t\tno\n\t\t\t2\t2",
            "utf-8",
        ),
        (f"{HEADER}long\t1\t1.4\té, à\t\n\ufeffverdict\tfile\tonset\toffset\nno\tlong\t13\t13.5\n", "utf-8-sig"),
        ("long\t1\t1.4\té, à\nlong\t13\t13.5\t\tno\n", "utf-8"),
    ]
]
WRONG_TABLES = [
    (text.encode("cp1252"), message)
    for text, message in [
        (f"{HEADER}long\t1\t1.4\t?????\t\n", "line 2: '?????' has probably lost letters"),
        (f"{HEADER}long\t1\t1.4\té?\t\n", "line 2: 'é?' has probably lost letters"),
        ("file,onset,offset,word,gloss\nlong,1,2,a,poisson?\nlong,2,3,b,??\n", "line 3: '??' has probably lost"),
        (f"{HEADER}long\t1\t1.4\t{'вода'.encode('cp1251').decode('cp1252')}\t\n", "is not text in UTF-8"),
        (f"{HEADER}long\t1\t1.4\ta\0\t\n", "is not text in UTF-8"),
        (f'{HEADER}long\t1\t2\t"a\t\nlong\t3\t2\tb\t\nlong\t3\t4\tc"\t\n', "line 3: '3' to '2' must be"),
        (f"{HEADER}long\t1250\t1700\ta\t\n", "line 2: no word lasts from 1250 to 1700"),
        (f"{HEADER}long\t0.9\t1300\t\tno\n", "line 2: no word lasts"),
        (f"{HEADER}long\t2\t1\ta\t\n", "line 2: '2' to '1' must be rising times"),
        (f"{HEADER}long\t25-Jan\t1.7\ta\t\n", "line 2: '25-Jan' to '1.7' must be"),
        (f"{HEADER}\t1\t2\ta\t\n", "line 2: the row names no recording"),
        (f"{HEADER}long\t1\t2\ta\tmaybe\n", "line 2: verdict is 'maybe'"),
        (f"{HEADER}long\t1\t2\ta\t\nlong\t1\t2\tb\t\n", "line 3: this stretch is 'b' here and 'a' above"),
        ("file,onset,offset,transcription\nlong,1,2,a, b\n", "line 2: more cells than titles"),
        ("term\tfile\tonset\toffset\n0\tlong\t1\t2\n", "no column has the title 'transcription'"),
        ("term\ttranscription\n0\ta\n", "is no review"),
        ("run\tterm\ttranscription\trejected\nrun-0123456789\t0\ta\t\n", "line 2: this review numbers the terms of"),
    ]
]


def make_terms(ids, rows, speakers=None):
    """From rows of term, recording, onset and offset."""
    label, recording, onset, offset = np.array(rows, dtype=float).reshape(-1, 4).T
    fragments = Fragments(tuple(ids), recording.astype(np.int64), onset, offset)
    score = np.linspace(0.9, 0.5, len(rows))
    return Terms(fragments, label.astype(np.int64), tuple(speakers or [None] * len(rows)), score)


def write_run(folder, recordings, terms, glosses=()):
    write_recordings(folder / "recordings.tsv", recordings)
    write_terms(folder / "terms.tsv", terms)
    write_glosses(folder / "glosses.tsv", glosses)
    write_lexicon(folder / "lexicon.tsv", terms, glosses, name_terms(terms, ()))
    (folder / "run.json").write_text(json.dumps({"format": FORMAT}))


def format_1_project(folder):
    """The released run, with its recordings in `fieldwork` beside it. Gives the run folder."""
    folder_of(folder / "fieldwork", 8)
    return shutil.copytree(FORMAT_1, folder / "runs/first", ignore=shutil.ignore_patterns("README.md", "storage.json"))


def tiers_of(run, id_):
    """What our own readers find, which must be the same in both formats."""
    names = Names({each.id: each.path for each in read_recordings(run)})
    linked, elan = read_elan(run / "elan" / f"{id_}.eaf", names)
    praat = read_textgrid(run / "praat" / f"{id_}.TextGrid")
    assert linked.id == id_
    assert [(tier.name, tier.intervals) for tier in elan] == [(tier.name, tier.intervals) for tier in praat]
    return {tier.name: list(tier.intervals) for tier in elan}


def table_of(path):
    header, *rows = (line.split("\t") for line in path.read_text(encoding="utf-8-sig").splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
