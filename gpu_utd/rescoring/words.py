"""The words of texts in any language."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import regex

from gpu_utd.corpus.text import read_text

# Unicode's line-breaking classes for scripts with no spaces: ideographs and kana, and Thai and its neighbours.
UNSPACED = r"[[\p{lb=ID}\p{lb=CJ}\p{lb=SA}々ゝゞヽヾ]&&[\p{L}\p{M}]]"
WORD = regex.compile(rf"(?V1)((?:{UNSPACED}\p{{M}}*)+)|((?:[[\p{{L}}\p{{N}}]--{UNSPACED}]\p{{M}}*)+)")
INVISIBLE = regex.compile(r"(?V1)[\p{Cf}--\u200b]")  # soft hyphens, joiners, direction marks; U+200B parts words
LETTER = regex.compile(r"\X")
LONGEST_PIECE = 6  # letters

Piece = tuple[str, ...]


def words_of(texts: Sequence[str]) -> list[set[str]]:
    """Each text's words, in lower case and with no punctuation.

    Where a script has no spaces, every short run of letters counts as a word, unless all the texts that hold it hold
    the same longer run too.
    """
    runs_in = cache(WORD.findall)
    found = [[run for chunk in _folded(text).split() for run in runs_in(chunk)] for text in texts]
    pieces = [{piece for run, _ in runs if run for piece in _pieces(run)} for runs in found]
    count = Counter(piece for each in pieces for piece in each)
    parts = {part for piece, times in count.items() for part in (piece[1:], piece[:-1]) if count[part] == times}
    return [
        {word for _, word in runs if word} | {"".join(piece) for piece in each - parts}
        for runs, each in zip(found, pieces, strict=True)
    ]


def read_stop_words(path: str) -> frozenset[str]:
    """The words in a text file, however they are set apart. `don't` gives `don`, `t` and `dont`."""
    text = _folded(read_text(Path(path).expanduser()))
    return frozenset(run or word for run, word in WORD.findall(f"{text} {without_apostrophes(text)}"))


def without_apostrophes(text: str) -> str:
    """Bansal et al. read `can't` as `cant`. Otherwise an apostrophe parts words, which suits `l'homme`."""
    return text.replace("'", "").replace("’", "")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text).lower())


def _pieces(run: str) -> list[Piece]:
    letters = tuple(LETTER.findall(run))
    return [letters[at : at + size] for size in range(1, LONGEST_PIECE + 1) for at in range(len(letters) - size + 1)]
