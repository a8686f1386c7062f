"""Where a corpus is. These fields are the `corpus.*` settings."""

from dataclasses import dataclass
from os import PathLike

from gpu_utd.errors import require

AUTO = "auto"


@dataclass(frozen=True)
class Source:
    """Each part is a path, None to leave it out, or "auto" for what `root` supplies.

    Relative paths start at the working directory.
    """

    root: str | None = None
    audio: str | None = AUTO
    vad: str | None = AUTO
    speakers: str | None = AUTO
    translations: str | None = AUTO
    phones: str | None = AUTO
    words: str | None = AUTO
    tier: str | None = None  # the TextGrid or ELAN tiers that hold speech; None takes those that evidently do
    translation_tier: str | None = None  # the tiers, or the table column, that hold translations
    layout: str = "folder"  # how `root` is laid out: folder, or the name of a published corpus
    subset: str = "all"  # or zerospeech: only the recordings that the challenge's speech segments name
    unannotated: str = "detect"  # or skip: the speech of recordings that a folder of annotation files does not cover


def as_source(corpus: str | PathLike[str] | Source) -> Source:
    """A path stands for the folder corpus with that root."""
    rule = "a folder or a gpu_utd.Source"
    require(isinstance(corpus, str | PathLike | Source), "corpus", f"a {type(corpus).__name__}", rule)
    return corpus if isinstance(corpus, Source) else Source(str(corpus))
