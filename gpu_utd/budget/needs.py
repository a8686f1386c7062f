"""The bytes that a corpus of some size takes. The constants are fitted to `python -m bench.scale`, and rounded up."""

from dataclasses import dataclass

import torch

from gpu_utd.budget.size import Size
from gpu_utd.search.choice import FEWEST_KEYS, choose_search, fixed_keys, key_bytes
from gpu_utd.settings import Gaussian, Paper, Plp, Pretrained, Rnn, Settings, Sweep
from gpu_utd.shards.sizes import FEWEST_ROWS, USUAL_TASKS

PLP_SIZE = 39
PROGRAM = 1e9  # Python, torch and the other libraries
MODEL = 0.7e9  # transformers, and a model the size of whisper-base
RECORDING = 12_000  # its names, turns and fingerprint
SECOND_OF_SOUND = 64_000  # decoded
HEARING = 0.15e9  # a task's batches of samples, and their spectra
SEGMENT, FRAME = 60, 70  # of the grid and the ranked pairs, with their share of the lexicon and the tables
SORTING = 40  # for each neighbour of the one recording that the paper's selection is at
WORDS, VOICES = 700, 100  # for each frame with `segment`, and each segment with `across_speakers`
CLIPS, TABLES = 230, 30  # on disk, for each frame
SHARD = 2**21  # rows in the largest


@dataclass(frozen=True)
class Needs:
    program: float  # on the host, throughout
    hearing: float  # on the host, for one task that decodes
    resident: float  # on the device, from the features to the end
    working: float  # on the device, for one task of the search or the selection
    keys: float  # on the device, for all the keys of a search that takes as many as fit
    stored: float  # the frames, vectors and neighbours, which can stay on disk
    disk: float


def needs_of(size: Size, settings: Settings, device: torch.device) -> Needs:
    method, features, paper = settings.method, settings.features, isinstance(settings.method, Paper)
    frame = 4 * (PLP_SIZE if isinstance(features, Plp) else features.components)
    width, item = _width(settings, frame // 4), 4 if paper else 2
    lists = 8 * method.k
    search = choose_search(settings.search, method, max(int(size.segments), 1), device)
    shard, task = min(size.segments, SHARD), min(size.segments, max(size.segments / USUAL_TASKS, FEWEST_ROWS), SHARD)

    if isinstance(search, Sweep):
        codes, held, hops = width + 36, lists + 8 * search.spare, 4 * (4 + search.spare) ** 2
        keys, passing = 0.0, codes + width // 4 + 2 * held
        working = 2 * (shard * codes + min(task, 2**27 / held) * (codes + 3 * held + hops))
    else:
        each = key_bytes(width, item, search)
        fixed = fixed_keys(search, int(size.segments), device)
        keys, passing = 0 if fixed else size.segments * each, 0
        working = (fixed or min(size.segments, 2 * FEWEST_KEYS)) * each + min(task * lists, 2**27) * 4 + task * 200
    working = max(working, min(size.frames, SHARD) * 3 * frame, paper * size.most_segments * method.k * SORTING)
    across = not isinstance(method, Paper) and method.across_speakers
    resident = size.segments * (SEGMENT + across * VOICES) + size.frames * (FRAME + settings.segment * (WORDS + frame))
    stored = size.frames * 2 * frame + size.segments * ((1 + across) * (width * item + lists) + passing)
    return Needs(
        program=PROGRAM + isinstance(features, Pretrained) * MODEL + size.recordings * RECORDING,
        hearing=HEARING + size.longest * (SECOND_OF_SOUND + 300 * frame),
        resident=resident,
        working=working,
        keys=keys,
        stored=stored,
        disk=stored + size.frames * (CLIPS + TABLES),
    )


def _width(settings: Settings, frame: int) -> int:
    """Of a vector. Anyone's own model is taken to give as many numbers as the method's usual embedding."""
    method, embedding = settings.method, settings.embedding
    if isinstance(method, Paper):
        return frame * ((isinstance(embedding, Gaussian) and embedding.rows) or method.rows)
    return method.components * (2 if isinstance(embedding, Rnn) and embedding.gaussian else 1)
