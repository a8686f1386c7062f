"""Read a corpus: its recordings, with the speech turns, speakers and translations given for them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gpu_utd.corpus import kaldi
from gpu_utd.corpus.annotations import Found, read_speakers, read_speech, read_translations
from gpu_utd.corpus.gold import NOISE, SILENCE, gold_warnings, read_aligned
from gpu_utd.corpus.layouts import Layout, first_existing, layout_of, part, recordings_of, subset_ids
from gpu_utd.corpus.recordings import Names, nfc
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.corpus.turns import merge_turns, with_speakers
from gpu_utd.errors import InputError, counted, listed, require
from gpu_utd.records import Corpus, Recording, Skipped, Translation, Turn

FRAMES_PER_SECOND = 100  # of ZeroSpeech 2017's segments


def read_corpus(source: Source, files: dict[str, Path] | None = None) -> Corpus:
    """The recordings in the order of their ids, or these `files` by id in their place. No audio is decoded."""
    require(source.unannotated in ("detect", "skip"), "corpus.unannotated", source.unannotated, "detect or skip")
    layout = layout_of(source)
    audio, paths, skipped = recordings_of(source) if files is None else (Path("those given"), files, [])
    names, warnings, notes = Names(paths), gold_warnings(source), []
    if (subset := subset_ids(source)) is not None:
        wanted = {id_ for name in subset for id_ in names.candidates(name)}
        if not (paths := {id_: path for id_, path in paths.items() if id_ in wanted}):
            example = listed(sorted(subset), 3)
            raise InputError(f"{audio} has none of the ZeroSpeech subset ({example}); or set corpus.subset=all")

    vad, who, texts = (part(source, name) for name in ("vad", "speakers", "translations"))
    if source.speakers == AUTO and vad and not who:
        who = kaldi.speakers_beside(vad)
    speech = read_speech(vad, names, source.tier) if vad else Found()
    speakers = read_speakers(who, names, source.tier) if who else Found()
    translations = read_translations(texts, names, source.translation_tier, texts == vad) if texts else Found()
    if layout.vad_in_frames:
        speech.by_id = _from_frames(speech.by_id)
    parts: list[tuple[str, Path | None, Found]]
    parts = [("Speech", vad, speech), ("Speakers", who, speakers), ("Translations", texts, translations)]
    for title, path, found in parts:
        if path is not None:
            _require_seconds(path, found.by_id, names.paths)
            skipped += found.skipped
            setting = "translation_tier" if found is translations else "tier"
            warnings += [*found.warnings, *_unmatched(found, path, audio, paths, setting)]
            if found is speech and not found.by_id:
                raise InputError(warnings[-1])
            notes += [f"{title} from the tiers: {listed(found.tiers, 12)}"] if found.tiers else []

    selects = source.unannotated == "skip" or not (vad and vad.is_dir()) or (vad / kaldi.SEGMENTS).is_file()
    if source.vad == AUTO and not speech.by_id:
        vad, speech.by_id = _aligned_speech(source)
    if source.speakers == AUTO and not speakers.by_id:
        speakers.by_id = _speakers_in_ids(layout, paths)
    if source.translations == AUTO and not translations.by_id:
        translations.by_id = _translations_beside(layout, paths)

    # One table for the whole corpus selects its speech, and so does a choice of tiers. A folder may be half done.
    absent = [id_ for id_ in paths if speech.by_id and id_ not in speech.by_id]
    if len(absent) == len(paths):
        raise InputError(f"{vad} has nothing for any recording under {audio}")
    left_out = dict.fromkeys(id_ for id_ in absent if selects or (source.tier and id_ in speech.annotated))
    if left_out:
        warnings.append(f"{vad} has no speech for {counted(len(left_out), 'recording')}, left out: {listed(left_out)}")
        skipped += [Skipped(str(paths[id_]), f"has no speech segments in {vad}") for id_ in left_out]
    if detected := len(absent) - len(left_out):
        notes.append(f"Speech detected in {counted(detected, 'recording')} that {vad} does not cover")
    recordings = (
        _recording(id_, path, speech.by_id.get(id_), speakers.by_id.get(id_, []), translations.by_id.get(id_, []))
        for id_, path in paths.items()
        if id_ not in left_out
    )
    return Corpus(tuple(recordings), tuple(dict.fromkeys(skipped)), tuple(dict.fromkeys(warnings)), tuple(notes))


def _recording(
    id_: str, path: Path, turns: list[Turn] | None, diarization: list[Turn], translations: list[Translation]
) -> Recording:
    speakers = {turn.speaker for turn in diarization if turn.speaker} or {turn.speaker for turn in turns or ()} - {None}
    timed = [turn for turn in diarization if turn.speaker and turn.offset < math.inf]
    texts = {Translation(each.onset, each.offset, nfc(each.text)): None for each in translations}
    recording = Recording(
        id_,
        path,
        speakers.pop() if len(speakers) == 1 else None,
        None if turns is None else merge_turns(with_speakers(turns, timed)),
        tuple(sorted(texts, key=lambda each: each.onset)),
    )
    return replace(recording, diarization=tuple(timed)) if timed and turns is None else recording


def _unmatched(found: Found, path: Path, audio: Path, paths: Mapping[str, Path], setting: str) -> list[str]:
    """A warning about the names in a part that match no recording."""
    if not found.by_id:
        example = f" (it has {listed(found.strangers, 3)}; they are {listed(paths, 3)})" if found.strangers else ""
        advice = f"; if a tier holds it, set corpus.{setting}" if found.annotated else ""
        return [f"{path} has nothing for any recording under {audio}{example}{advice}"]
    number = counted(len(found.strangers), "recording")
    return (
        [f"{path} names {number} with no audio under {audio}: {listed(found.strangers, None)}"]
        if found.strangers
        else []
    )


def _in_whole_numbers(spans: Sequence[Turn | Translation]) -> bool:
    return all(float(each.onset).is_integer() and float(each.offset).is_integer() for each in spans)


def _require_seconds(path: Path, by_id: Mapping[str, Sequence[Turn | Translation]], paths: Mapping[str, Path]) -> None:
    """Milliseconds, frames and samples all look alike: whole numbers, most of them far past the recording's end."""
    whole = (id_ for id_, spans in by_id.items() if _in_whole_numbers(spans))
    late = []
    for id_ in islice(whole, 20):
        from gpu_utd.corpus.duration import seconds_of

        if seconds := seconds_of(paths[id_]):
            late += [(each.onset > 2 * seconds, id_, seconds, each.onset) for each in by_id[id_] if each.onset]
    if 2 * sum(is_late for is_late, *_ in late) > len(late):
        _, id_, seconds, onset = max(late)
        raise InputError(
            f"{path} has a time of {onset:.0f} for {id_}, which lasts {seconds:.1f} s; if these are milliseconds, "
            "title their columns 'start (ms)' and 'end (ms)', or else give seconds"
        )


def _from_frames(speech: dict[str, list[Turn]]) -> dict[str, list[Turn]]:
    """ZeroSpeech 2017 gives its segments in whole frames, and zerospeech-tde gives them in seconds."""
    if not all(map(_in_whole_numbers, speech.values())):
        return speech
    return {
        id_: [Turn(turn.onset / FRAMES_PER_SECOND, turn.offset / FRAMES_PER_SECOND, turn.speaker) for turn in turns]
        for id_, turns in speech.items()
    }


def _aligned_speech(source: Source) -> tuple[Path | None, dict[str, list[Turn]]]:
    """A published corpus's folder of phones, and their runs between pauses, as ZeroSpeech made its segments."""
    folder = first_existing(source, layout_of(source).places.get("phones", ()))
    if folder is None or not folder.is_dir():
        return None, {}
    turns = {
        id_: list(merge_turns(Turn(onset, offset) for onset, offset, label in phones if label not in (SILENCE, NOISE)))
        for id_, phones in read_aligned(folder, "phones").items()
    }
    return folder, {id_: speech for id_, speech in turns.items() if speech}


def _speakers_in_ids(layout: Layout, paths: Mapping[str, Path]) -> dict[str, list[Turn]]:
    matches = (re.fullmatch(layout.speaker, id_) for id_ in paths if layout.speaker)
    return {match[0]: [Turn(0.0, math.inf, match[1])] for match in matches if match}


def _translations_beside(layout: Layout, paths: Mapping[str, Path]) -> dict[str, list[Translation]]:
    files = {id_: path.with_suffix(layout.translations) for id_, path in paths.items() if layout.translations}
    texts = {id_: file.read_text("utf-8-sig", errors="replace") for id_, file in files.items() if file.is_file()}
    return {id_: [Translation(0.0, math.inf, " ".join(text.split()))] for id_, text in texts.items()}
