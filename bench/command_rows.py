"""What `bench.commands` times. A command may name {root}, {out}, {run} (the default's), {model} and {stretch}."""

from dataclasses import dataclass

from bench.command_inputs import FRAME_RATE

SIZES = {"minute": 1, "hours": 120}  # minutes of speech
TRANSLATED = "corpus.root={root} corpus.phones=null corpus.words=null out={out}"
PLAIN = f"{TRANSLATED} corpus.translations=null"
SYLLABLES = "segments=syllables"


@dataclass(frozen=True)
class Row:
    command: str
    cheaper: str = ""  # keys that are added at the larger size
    most_minutes: int = SIZES["hours"]
    needs: str | None = None  # the row that must have run on the same input
    stage: str | None = None  # time this stage of that row's run, in place of a command


ROWS = {
    "default": Row(PLAIN),
    "report": Row("", needs="default", stage="output"),
    "export": Row("export run={run}", needs="default"),
    "query": Row("query run={run} {stretch}", needs="default"),
    "query-again": Row("query run={run} {stretch}", needs="query"),
    "evaluate": Row("evaluate corpus.root={root} classes={run}/pairs.class out={out}", needs="default"),
    "review": Row(f"{PLAIN} reuse={{run}} review={{root}}/known.tsv", needs="default"),
    "syllables": Row(f"{PLAIN} {SYLLABLES}"),
    "detection": Row(f"{PLAIN} corpus.vad=null", SYLLABLES),
    "translations": Row(TRANSLATED, SYLLABLES),
    "precomputed": Row(
        f"{PLAIN} features=precomputed features.folder={{root}}/frames features.rate={FRAME_RATE}", SYLLABLES
    ),
    "rnn": Row(f"{PLAIN} embedding=rnn embedding.checkpoint={{model}}", SYLLABLES),
    "custom": Row(f"{PLAIN} embedding._target_=bench.own_model.Spaced", SYLLABLES),
    "exact": Row(f"{PLAIN} search=exact", SYLLABLES, most_minutes=30),
    "cells": Row(f"{PLAIN} search=cells", SYLLABLES),
    "sweep": Row(f"{PLAIN} search=sweep", SYLLABLES),
    "faiss": Row(f"{PLAIN} search=faiss", f"{SYLLABLES} search.index=IVF256,Flat search.parameters=nprobe=16"),
    "paper": Row(f"{PLAIN} method=paper", SYLLABLES, most_minutes=10),
    "train": Row(f"train {PLAIN} training.rounds=1 training.steps=30", most_minutes=10),
    "whisper": Row(f"{PLAIN} features=whisper", most_minutes=10),
    "wav2vec2": Row(
        f"{PLAIN} features=pretrained features.model=facebook/wav2vec2-base-960h features.layer=5", most_minutes=3
    ),
}
