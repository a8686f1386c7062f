"""Where each corpus keeps its parts, as its makers distribute it, and so the paths that a Source stands for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from gpu_utd.corpus.kaldi import WAV_SCP, listed_recordings
from gpu_utd.corpus.recordings import MEDIA, files_under, find_recordings
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.corpus.tables import Form, read_table, read_text
from gpu_utd.errors import InputError, SettingError, counted, listed
from gpu_utd.records import Skipped

TDE = "tde:"  # a file that ships in the zerospeech-tde package, if that is installed


@dataclass(frozen=True)
class Layout:
    """Places are relative to the root. The first that exists is taken, after those of a plain folder."""

    title: str = ""
    how_to_get: str = ""
    speaker: str = ""  # a pattern whose first group is the speaker in an id
    places: dict[str, tuple[str, ...]] = field(default_factory=dict)
    subset: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the parts of the ZeroSpeech subset
    how_to_get_segments: str = ""
    how_to_get_gold: str = ""
    translations: str = ""  # the suffix of a translation beside each recording
    vad_in_frames: bool = False


FOLDER = Layout(
    places={
        "audio": ("audio",),
        "vad": ("vad.txt", "segments"),
        "speakers": ("speakers.tsv", "utt2spk"),
        "translations": ("translations.tsv",),
        "phones": ("gold.phn",),
        "words": ("gold.wrd",),
    }
)
_ZEROSPEECH_2015 = "https://github.com/bootphon/Zerospeech2015"
_INSTALL_TDE = "run 'pip install zerospeech-tde'"
_ZRC = "ZRC_corpora/mboshi/5k/graphemic/out"


def _zerospeech_2017(language: str, example: str, speaker: str) -> Layout:
    title = language.title()
    return Layout(
        title,
        f"get the ZeroSpeech 2017 data from https://zerospeech.com and put its {title} training files ({example}, ...)",
        speaker,
        places={
            "audio": (f"{language}/train", f"train/{language}", language, "train"),
            "vad": (f"{language}.vad", f"{language}_vad", f"{language.upper()}_VAD.csv", f"{TDE}{language}.vad"),
            "phones": (f"{language}.phn", f"{TDE}{language}.phn"),
            "words": (f"{language}.wrd", f"{TDE}{language}.wrd"),
        },
        vad_in_frames=True,
    )


LAYOUTS = {
    "folder": FOLDER,
    "buckeye": Layout(
        "Buckeye",
        "register at https://buckeyecorpus.osu.edu and unzip the speakers' archives, and the archives inside them,",
        speaker=r"(s\d\d)\d\d[a-z]",
        places={"phones": (".",), "words": (".",)},
        subset={
            "vad": ("buckeye.vad", "english_vad.txt", f"{TDE}buckeye.vad"),
            "phones": ("buckeye.phn", "english.phn", f"{TDE}buckeye.phn"),
            "words": ("buckeye.wrd", "english.wrd", f"{TDE}buckeye.wrd"),
        },
        how_to_get_segments=f"{_INSTALL_TDE}, or copy english_vad.txt from {_ZEROSPEECH_2015}",
        how_to_get_gold=f"{_INSTALL_TDE}, or copy its buckeye.phn and buckeye.wrd",
    ),
    "xitsonga": Layout(
        "Xitsonga",
        "get the NCHLT Xitsonga Speech Corpus from https://repo.sadilar.org/handle/20.500.12185/277 and unzip it",
        speaker=r"nchlt_tso_([^_]+)_\d+",
        subset={"vad": ("xitsonga_vad.txt",), "phones": ("xitsonga.phn",), "words": ("xitsonga.wrd",)},
        how_to_get_segments=f"copy xitsonga_vad.txt from {_ZEROSPEECH_2015}",
        how_to_get_gold="copy xitsonga.phn and xitsonga.wrd from bin/resources in https://github.com/bootphon/tde",
    ),
    "english": _zerospeech_2017("english", "s0019.wav", r"(.*)"),
    "french": _zerospeech_2017("french", "F01_R.wav", r"(.*)"),
    "mandarin": _zerospeech_2017("mandarin", "A08.wav", r"([A-D]\d\d)"),
    "mboshi": Layout(
        "Mboshi",
        "clone https://github.com/besacier/mboshi-french-parallel-corpus",
        speaker=r"([^_]+)_.*",
        places={
            "audio": ("full_corpus_newsplit/all", "full_corpus_newsplit"),
            "phones": (f"{_ZRC}/phn", f"../{_ZRC}/phn"),
            "words": (f"{_ZRC}/wrd", f"../{_ZRC}/wrd"),
        },
        translations=".fr",
    ),
}


def layout_of(source: Source) -> Layout:
    if source.layout not in LAYOUTS:
        raise SettingError(f"corpus.layout is {source.layout}; it must be one of {listed(LAYOUTS, None)}")
    layout = LAYOUTS[source.layout]
    subsets = ("all", "zerospeech") if layout.subset else ("all",)
    if source.subset not in subsets:
        raise SettingError(f"corpus.subset is {source.subset}; for this corpus it must be {' or '.join(subsets)}")
    return layout


def _not_there(source: Source, folder: Path) -> InputError:
    layout = layout_of(source)
    return InputError(f"{layout.title} is not in {folder}: {layout.how_to_get} there, or set corpus.root")


def first_existing(source: Source, places: Iterable[str]) -> Path | None:
    """The first of the places that the root, or the zerospeech-tde package, holds."""
    for place in places:
        if place.startswith(TDE):
            package = find_spec("tde")
            path = Path(package.origin).parent / "share" / place[len(TDE) :] if package and package.origin else None
        else:
            path = None if source.root is None else Path(source.root).expanduser() / place
        if path is not None and path.exists():
            return path
    return None


def part(source: Source, name: str) -> Path | None:
    """The path of one part, or None where it is left out or the root has none."""
    layout, value = layout_of(source), getattr(source, name)
    if value is None:
        return None
    if value != AUTO:
        if not str(value) or not (path := Path(value).expanduser()).exists():
            raise InputError(f"corpus.{name} is '{value}', which does not exist")
        return path
    if layout is FOLDER and source.root is not None and not (source.root and first_existing(source, ["."])):
        raise InputError(f"corpus.root is '{source.root}', which does not exist")
    subset = layout.subset.get(name, ()) if source.subset == "zerospeech" else ()
    itself = (".",) if name == "audio" else ()
    return first_existing(source, (*FOLDER.places[name], *subset, *layout.places.get(name, ()), *itself))


def recordings_in(source: Source, audio: Path) -> tuple[dict[str, Path], list[Skipped]]:
    """The paths of the recordings by id, and the files passed over. A Kaldi folder only lists them."""
    scp = audio if audio.name == WAV_SCP else audio / WAV_SCP
    paths, skipped = ({}, []) if audio == scp else find_recordings(audio, flat=layout_of(source) is not FOLDER)
    return listed_recordings(scp) if not paths and scp.is_file() else (paths, skipped)


def recordings_of(source: Source) -> tuple[Path, dict[str, Path], list[Skipped]]:
    """The audio folder, the paths of its recordings by id, and the files passed over."""
    named = layout_of(source) is not FOLDER
    if (audio := part(source, "audio")) is None:
        if named and source.root is not None and source.audio is not None:
            raise _not_there(source, Path(source.root))
        raise InputError("no recordings were named; set corpus.root or corpus.audio to their folder")
    paths, skipped = recordings_in(source, audio)
    if not paths:
        reasons = "".join(f" ({each.path} is {each.reason})" for each in skipped[:1])
        raise _not_there(source, audio) if named else InputError(f"{audio} holds no audio or video files{reasons}")
    if source.audio == AUTO and not named and audio != (root := Path(str(source.root)).expanduser()):
        skipped += _beside(audio, root)
    return audio, paths, skipped


def _beside(audio: Path, root: Path) -> list[Skipped]:
    """The root's recordings outside audio/, by folder. Reading them too would change the ids of those inside."""
    tops = Counter(name.partition("/")[0] for name in files_under(root, MEDIA, without=audio)[0])
    return [
        Skipped(str(root / top), f"{counted(number, 'recording')} outside {audio}; corpus.audio={root} reads all")
        for top, number in tops.items()
    ]


def subset_ids(source: Source) -> set[str] | None:
    """The recordings that ZeroSpeech's speech segments name, or None where the whole corpus is wanted."""
    layout = layout_of(source)
    if source.subset == "all":
        return None
    given = part(source, "vad")
    segments = given if given and given.is_file() else part(replace(source, vad=AUTO), "vad")
    if segments is None:
        raise InputError(
            f"the ZeroSpeech subset of {layout.title} needs its speech segments: {layout.how_to_get_segments} "
            f"into {source.root}; or set corpus.subset=all"
        )
    form = Form(("id onset offset",), ("id", "onset", "offset"))
    return set(read_table(segments, read_text(segments), form).columns["id"])
