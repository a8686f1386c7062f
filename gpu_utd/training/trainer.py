"""From a corpus to a model folder. Gold alignments and translations are never read."""

import json
import math
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path

import torch

from gpu_utd.corpus import Source, read_corpus
from gpu_utd.corpus.source import as_source
from gpu_utd.embedding.embedder import repeatably
from gpu_utd.embedding.rnn import CHECKPOINT, Layout, Network, checkpoint_bytes
from gpu_utd.errors import InputError, SettingError, counted, require, typed
from gpu_utd.features.pca import Pca
from gpu_utd.launch import using_kernels
from gpu_utd.pipeline import Pipeline, checked_device, match_speech, pipeline_for
from gpu_utd.records import Corpus
from gpu_utd.runtime.device import wait_for
from gpu_utd.runtime.files import write_bytes, write_json
from gpu_utd.runtime.progress import Stopwatch, tracked
from gpu_utd.search.choice import all_neighbours
from gpu_utd.segments.choice import cut_segments
from gpu_utd.selection.ranking import depth_for_coverage, rank_pairs
from gpu_utd.settings import Cells, Default, Plp, Rnn, Settings, described, with_full_paths
from gpu_utd.settings.commands import Training
from gpu_utd.tensors import FRAME_RATE, Matches, Segments, Speech, all_matches
from gpu_utd.training.data import Batcher, split_examples
from gpu_utd.training.learner import Learner
from gpu_utd.training.state import (
    LATEST,
    RECORD,
    Round,
    State,
    check_state,
    claimed,
    discard_state,
    load_state,
    save_state,
)

COVERAGE = 0.5  # of the speech, by the pairs taken from the ranking. Deeper ones are wrong too often
ACROSS = 0.15  # pairs between speakers, for each of those
ACROSS_LENGTHS = (0.65, 0.8)  # quantiles of the segments' lengths; short matches across speakers are chance
PROBES = 3


SAVE_EVERY = 100  # steps
SECONDS_PER_STEP = 7  # of speech
FEWEST_STEPS, MOST_STEPS = 300, 10_000


LEAST_SPEECH = 20  # seconds
FEWEST_SEGMENTS = 100
FINDING = ("method", "features", "segments", "embedding", "search")  # the settings that decide a round's pairs


def best_pairs(found: Pipeline, speech: Speech, across: bool) -> Matches:
    """The top of the ranking and, with `across`, the best pairs of two speakers, of which it has next to none."""
    pairs = found.matches[: depth_for_coverage(found.matches, speech, found.segments, COVERAGE)]
    if not across:
        return pairs
    more = pairs_across(found, speech)[: int(ACROSS * len(pairs))]
    return all_matches([pairs, more])


def pairs_across(found: Pipeline, speech: Speech) -> Matches:
    """A ranking of pairs of longer segments whose sides have different speakers."""
    length, speaker = found.segments.length, speech.stretches.speaker[found.segments.stretch]
    if (speaker == speaker[0]).all():
        return found.matches[:0]
    lengths = torch.stack([length.kthvalue(1 + int(share * len(length))).values for share in ACROSS_LENGTHS])
    chosen = ((length >= lengths[0]) & (length <= lengths[1])).nonzero()[:, 0]
    segments = found.segments[chosen]
    neighbours = all_neighbours(found.vectors[chosen], segments, Cells(PROBES), Default.k, among=speech.stretches)
    ranked = rank_pairs(neighbours, speech, segments)
    return replace(ranked, first=chosen[ranked.first], second=chosen[ranked.second])


def steps_for(speech: Speech, training: Training) -> int:
    steps = int(speech.stretches.length.sum()) // (FRAME_RATE * SECONDS_PER_STEP)
    return training.steps or min(max(steps, FEWEST_STEPS), MOST_STEPS)


def reason_to_stop(rounds: list[Round], training: Training) -> str | None:
    if rounds and rounds[-1].gain < 0:
        return f"round {len(rounds)} raised the held-out loss and was undone"
    if rounds and rounds[-1].gain < training.least_gain:
        return f"round {len(rounds)} lowered the held-out loss by less than training.least_gain ({training.least_gain})"
    return f"training.rounds is {training.rounds}" if len(rounds) >= training.rounds else None


def run_round(state: State, learner: Learner, segments: Segments, steps: int, folder: Path, watch: Stopwatch) -> State:
    """Learn from the state's pairs, from its step on. A round that makes the network worse is undone."""
    assert state.pairs is not None
    number = len(state.rounds) + 1
    with watch.stage(f"round {number}"):
        taught, held_out = split_examples(state.pairs, segments)
        if not state.before:
            state.before = {name: weight.clone() for name, weight in learner.network.state_dict().items()}
            state.loss_before = learner.held_out_loss(held_out)
        for step in tracked(range(state.step, steps), steps - state.step):
            if step % SAVE_EVERY == 0:
                state.step = step
                save_state(folder, state, learner)
            learner.step(taught, number, step, steps)
        done = Round(len(state.pairs), steps, state.loss_before, learner.held_out_loss(held_out))
    if math.isnan(done.gain) or (done.gain < 0 and number == 1):
        discard_state(folder)
        raise SettingError(f"round {number} learned nothing; try a lower training.learning_rate or more training.steps")
    if done.gain < 0:
        learner.network.load_state_dict(state.before)
    learner.restart()
    state = State(state.task, [*state.rounds, done])
    save_state(folder, state, learner)
    return state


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
    require(settings.method.distinct, "method", "paper", "default for training")
    require(settings.cluster is None, "cluster", settings.cluster, "null for training, which runs on one machine")
    device = checked_device(settings)
    config = {key: value for key, value in described(settings).items() if key in FINDING}
    task = json.loads(json.dumps({"settings": {**config, "training": asdict(training)}}))  # as it is read back
    watch = Stopwatch(progress, lambda: wait_for(device))
    with watch, claimed(folder, overwrite), using_kernels(settings.kernels, device), torch.no_grad():
        check_state(folder, task, overwrite)
        read = pipeline_for(settings, device, watch, listed=read_corpus(replace(source, translations=None)))
        decoded, speech, pca = read.corpus, read.speech, read.layout.pca
        del read  # it holds the raw frames too
        segments, steps = _enough_segments(speech, settings), steps_for(speech, training)
        layout = Layout(speech.frames.shape[1])
        batcher = Batcher(speech.frames[:], layout.step, isinstance(settings.features, Plp))
        learner = Learner(repeatably(lambda: Network(layout), training.seed), batcher, training)
        task["speech"] = _fingerprint(decoded, speech)
        state = load_state(folder, learner, device) if check_state(folder, task, overwrite) else State(task)
        while not (stopped := reason_to_stop(state.rounds, training)):
            if state.pairs is None:
                state.pairs = _pairs(speech, pca, settings, learner.network if state.rounds else None, folder, watch)
            state = run_round(state, learner, segments, steps, folder, watch)
        history = {"settings": asdict(training), "rounds": [asdict(each) for each in state.rounds], "stopped": stopped}
        write_bytes(folder / CHECKPOINT, checkpoint_bytes(learner.network, settings.features, pca, history))
        record = {"config": {"corpus": with_full_paths(source), **config}, **history, "seconds": watch.seconds}
        notes = {"skipped": [asdict(each) for each in decoded.skipped], "warnings": decoded.warnings}
        write_json(folder / RECORD, {**record, "device": str(device), **notes})
        discard_state(folder)
    return Trained(folder, decoded, tuple(state.rounds), stopped, str(device), watch.seconds)


def _enough_segments(speech: Speech, settings: Settings) -> Segments:
    if (seconds := int(speech.stretches.length.sum()) / FRAME_RATE) < LEAST_SPEECH:
        raise InputError(f"the corpus has {seconds:.1f} s of speech; training needs {LEAST_SPEECH} s or more")
    if len(segments := cut_segments(speech, settings.segments)) < FEWEST_SEGMENTS:
        raise InputError(f"the speech gives {counted(len(segments), 'segment')}; training needs {FEWEST_SEGMENTS}")
    return segments


def _pairs(
    speech: Speech, pca: Pca | None, settings: Settings, network: Network | None, folder: Path, watch: Stopwatch
) -> Matches:
    """Found just as a run with the network so far would find them."""
    if network:
        write_bytes(folder / LATEST, checkpoint_bytes(network, settings.features, pca, {}))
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


def training_summary(trained: Trained) -> list[str]:
    recordings, seconds = counted(len(trained.corpus.recordings), "recording"), sum(trained.seconds.values())
    rounds = (
        f"Round {number}: {counted(each.pairs, 'pair')}, {counted(each.steps, 'step')}, "
        f"held-out loss from {each.loss_before:.3f} to {each.loss_after:.3f}"
        for number, each in enumerate(trained.rounds, 1)
    )
    return [
        f"{recordings}, on {trained.device} in {seconds:.1f} s",
        *rounds,
        f"Stopped because {trained.stopped}",
        f"To use the model, add: embedding=rnn embedding.checkpoint={typed(trained.folder)}",
    ]
