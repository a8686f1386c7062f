"""From a corpus to a model folder. Gold alignments and translations are never read."""

import json
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path

import torch

from gpu_utd.corpus import Source, read_corpus
from gpu_utd.corpus.source import as_source
from gpu_utd.device import wait_for
from gpu_utd.embedding.checkpoint import CHECKPOINT, checkpoint_bytes
from gpu_utd.embedding.embedder import repeatably
from gpu_utd.embedding.network import Layout, Network
from gpu_utd.errors import InputError, counted, require
from gpu_utd.features.space import Space
from gpu_utd.files import write_bytes, write_json
from gpu_utd.launch import using_kernels
from gpu_utd.pipeline import checked_device, match_speech, read_features
from gpu_utd.progress import Stopwatch
from gpu_utd.records import Corpus
from gpu_utd.segments.choice import cut_segments
from gpu_utd.settings import Paper, Plp, Rnn, Settings, described, with_full_paths
from gpu_utd.settings.training import Training
from gpu_utd.shards.store import Store
from gpu_utd.tensors import FRAME_RATE, Matches, Segments, Speech
from gpu_utd.training.batches import Batcher
from gpu_utd.training.folder import LATEST, RECORD, claimed, discard_state
from gpu_utd.training.learner import Learner
from gpu_utd.training.mining import best_pairs
from gpu_utd.training.rounds import reason_to_stop, run_round, steps_for
from gpu_utd.training.state import Round, State, check_state, load_state

LEAST_SPEECH = 20  # seconds
FEWEST_SEGMENTS = 100
FINDING = ("method", "features", "segments", "embedding", "search")  # the settings that decide a round's pairs


@dataclass(frozen=True)
class Trained:
    folder: Path
    corpus: Corpus
    rounds: tuple[Round, ...]
    stopped: str  # why no further round was run
    device: str
    seconds: dict[str, float]  # by stage, since the last interruption


def train(
    corpus: str | PathLike[str] | Source,
    settings: Settings = Settings(),
    training: Training = Training(),  # noqa: B008  (it is frozen)
    *,
    out: str | PathLike[str],
    overwrite: bool = False,
    progress: bool = False,
) -> Trained:
    """Learn a model for `Rnn(out)` from speech alone. `settings.embedding` finds the first round's pairs."""
    source, folder = as_source(corpus), Path(out).expanduser()
    require(not isinstance(settings.method, Paper), "method", "paper", "default for training")
    require(settings.cluster is None, "cluster", settings.cluster, "null for training, which runs on one machine")
    device = checked_device(settings)
    config = {key: value for key, value in described(settings).items() if key in FINDING}
    task = json.loads(json.dumps({"settings": {**config, "training": asdict(training)}}))  # as it is read back
    watch = Stopwatch(progress, lambda: wait_for(device))
    with claimed(folder, overwrite), using_kernels(settings.kernels, device), torch.no_grad():
        check_state(folder, task, overwrite)
        with watch.stage("features"):
            reading = read_features(read_corpus(replace(source, translations=None)), settings, Store(device=device))
        heard, speech, space = reading.corpus, reading.voiced.speech, reading.voiced.space
        segments, steps = _enough_segments(speech, settings), steps_for(speech, training)
        layout = Layout(speech.frames.shape[1])
        batcher = Batcher(speech.frames, layout.step, isinstance(settings.features, Plp))
        learner = Learner(repeatably(lambda: Network(layout), training.seed), batcher, training)
        task["speech"] = _fingerprint(heard, speech)
        state = load_state(folder, learner, device) if check_state(folder, task, overwrite) else State(task)
        while not (stopped := reason_to_stop(state.rounds, training)):
            if state.pairs is None:
                state.pairs = _pairs(speech, space, settings, learner.network if state.rounds else None, folder, watch)
            state = run_round(state, learner, segments, steps, folder, watch)
        history = {"settings": asdict(training), "rounds": [asdict(each) for each in state.rounds], "stopped": stopped}
        write_bytes(folder / CHECKPOINT, checkpoint_bytes(learner.network, settings, space, history))
        record = {"config": {"corpus": with_full_paths(source), **config}, **history, "seconds": watch.seconds}
        notes = {"skipped": [asdict(each) for each in heard.skipped], "warnings": heard.warnings}
        write_json(folder / RECORD, {**record, "device": str(device), **notes})
        discard_state(folder)
    return Trained(folder, heard, tuple(state.rounds), stopped, str(device), watch.seconds)


def _enough_segments(speech: Speech, settings: Settings) -> Segments:
    if (seconds := int(speech.stretches.length.sum()) / FRAME_RATE) < LEAST_SPEECH:
        raise InputError(f"the corpus has {seconds:.1f} s of speech; training needs {LEAST_SPEECH} s or more")
    if len(segments := cut_segments(speech, settings.segments)) < FEWEST_SEGMENTS:
        raise InputError(f"the speech gives {counted(len(segments), 'segment')}; training needs {FEWEST_SEGMENTS}")
    return segments


def _pairs(
    speech: Speech, space: Space | None, settings: Settings, network: Network | None, folder: Path, watch: Stopwatch
) -> Matches:
    """Found just as a run with the network so far would find them."""
    if network:
        write_bytes(folder / LATEST, checkpoint_bytes(network, settings, space, {}))
        settings = replace(settings, embedding=Rnn(str(folder / LATEST)))
    found = match_speech(speech, settings, watch)
    with watch.stage("pairs"):
        return best_pairs(found, speech, across=network is not None)


def _fingerprint(corpus: Corpus, speech: Speech) -> str:
    """Of what is the same on every device, which the frames' last digits are not."""
    files = [(each.id, each.path.stat().st_size) for each in corpus.recordings]
    return sha256(
        json.dumps([files, [column.tolist() for column in vars(speech.stretches).values()]]).encode()
    ).hexdigest()
