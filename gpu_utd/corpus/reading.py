"""Read a corpus: its recordings, with the speech turns, speakers and translations given for them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from gpu_utd.corpus import named
from gpu_utd.corpus.annotations import Found, T, read_speakers, read_speech, read_translations
from gpu_utd.corpus.parts import layout_of, part, recordings_of
from gpu_utd.corpus.recordings import Names, nfc
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.corpus.turns import with_speakers
from gpu_utd.errors import InputError, counted, listed
from gpu_utd.records import Corpus, Recording, Skipped, Translation, Turn


def _recording(
    id_: str, path: Path, turns: list[Turn] | None, voices: list[Turn], translations: list[Translation]
) -> Recording:
    speakers = {turn.speaker for turn in voices if turn.speaker} or {turn.speaker for turn in turns or ()} - {None}
    timed = [voice for voice in voices if voice.speaker and voice.offset < float("inf")]
    texts = {Translation(each.onset, each.offset, nfc(each.text)): None for each in translations}
    recording = Recording(
        id_,
        path,
        speakers.pop() if len(speakers) == 1 else None,
        None if turns is None else with_speakers(turns, timed),
        tuple(sorted(texts, key=lambda each: each.onset)),
    )
    return replace(recording, diarization=tuple(timed)) if timed and turns is None else recording


def _unmatched(found: Found, path: Path, audio: Path, paths: Mapping[str, Path]) -> list[str]:
    """A warning about the names in a part that match no recording."""
    if not found.by_id:
        example = f" (it has {listed(found.strangers, 3)}; they are {listed(paths, 3)})" if found.strangers else ""
        return [f"{path} has nothing for any recording under {audio}{example}"]
    number = counted(len(found.strangers), "recording")
    return (
        [f"{path} names {number} with no audio under {audio}: {listed(found.strangers, None)}"]
        if found.strangers
        else []
    )


def read_corpus(source: Source) -> Corpus:
    """The recordings in the order of their ids. No audio is decoded."""
    layout = layout_of(source)
    audio, paths, skipped = recordings_of(source)
    names, warnings = Names(paths), named.gold_warnings(source)
    if (subset := named.subset_ids(source)) is not None:
        wanted = {id_ for name in subset for id_ in names.candidates(name)}
        if not (paths := {id_: path for id_, path in paths.items() if id_ in wanted}):
            example = listed(sorted(subset), 3)
            raise InputError(f"{audio} has none of the ZeroSpeech subset ({example}); or set corpus.subset=all")

    def read(name: str, reader: Callable[[Path, Names, str | None], Found[T]], tier: str | None) -> dict[str, list[T]]:
        if (path := part(source, name)) is None:
            return {}
        found = reader(path, names, tier)
        said = {*skipped, *warnings}
        skipped.extend(each for each in found.skipped if each not in said)
        warnings.extend(each for each in found.warnings if each not in said)
        warnings.extend(_unmatched(found, path, audio, paths))
        if name == "vad" and not found.by_id:
            raise InputError(warnings[-1])
        return found.by_id

    vad, speech = part(source, "vad"), read("vad", read_speech, source.tier)
    voices = read("speakers", read_speakers, source.tier)
    translations = read("translations", read_translations, source.translation_tier)
    if layout.vad_in_frames:
        speech = named.in_seconds(speech)
    if source.vad == AUTO and not speech:
        vad, speech = named.aligned_speech(source)
    if source.speakers == AUTO and not voices:
        voices = named.speakers_in_ids(layout, paths)
    if source.translations == AUTO and not translations:
        translations = named.translations_beside(layout, paths)

    if speech and (absent := [id_ for id_ in paths if id_ not in speech]):
        if len(absent) == len(paths):
            raise InputError(f"{vad} has nothing for any recording under {audio}")
        warnings.append(f"{vad} has no speech for {counted(len(absent), 'recording')}, left out: {listed(absent)}")
        skipped += [Skipped(str(paths[id_]), f"has no speech segments in {vad}") for id_ in absent]
    recordings = (
        _recording(id_, path, speech.get(id_), voices.get(id_, []), translations.get(id_, []))
        for id_, path in paths.items()
        if id_ in speech or not speech
    )
    return Corpus(tuple(recordings), tuple(skipped), tuple(warnings))
