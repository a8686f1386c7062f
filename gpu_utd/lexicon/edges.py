"""Evidence that one word ends and another begins. Row t of a signal stands for the cut just before frame t."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, pad

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.runtime.device import products
from gpu_utd.segments.syllables import smoothed
from gpu_utd.tensors import Rows, Spans, Speech, spread_sample

SAMPLE = 16_000  # rows at which the cues are worked out
INSIDE = 12  # frames that those keep from the ends of a stretch
WIDTH = 4  # frames that are averaged into one sound
OPENING, CLOSING = (0, 4, 8, 12, 16), (-8, -4)  # the sounds that begin and end a word, in frames from the cut
FADE = 4  # the last frames of a stretch, which are more silence than word
LAST_WORD = range(12, 30)  # frames before the end of a stretch, where a cut is rare because the last word is long
FEWEST_EXAMPLES, MOST_EXAMPLES = 32, 1024  # stretches to learn from: fewer say nothing, and more add little
AMPLE_EXAMPLES = 250  # with fewer, their cues count for less
GROUPS, NEAREST = 32, 4  # each group of examples offers its best, which is faster than sorting them all
CONTEXT = (-8, -5, -2, 1, 4, 7)  # the frames around a cut that a fitted filter sees
RIDGE = 0.3
SLOW = 14.0  # frames; slower swings of the evidence follow the speaker and the phrase more than the words
SLOW_SHARE = 0.7
CHANGE_WEIGHT, OPENING_WEIGHT, CLOSING_WEIGHT, BRANCHING_WEIGHT = 0.5, 0.4, 0.6, 0.15
LOCAL_BRANCHING, LOCAL_OPENING = (
    0.3,
    0.5,
)  # the weights of cues where they were seen, beside all that the filter carries
COARSE = 6  # frames between those at which the opening is seen
TAUGHT_WEIGHT, TAUGHT_HALF = 2.0, 400  # the filter of known edges counts half as much as it can with that many words


def edge_evidence(speech: Speech, first: Spans, second: Spans) -> Tensor:
    """How much speaks for a cut before each frame, in deviations: (T,). `first` and `second` are matching pairs."""
    frames, rows = speech.frames, inner_rows(speech.stretches)
    if len(rows) < 2:
        return torch.zeros_like(speech.envelope)
    parting, opening = branching(frames, first, second), edge_likeness(frames, rows, speech.stretches, opening=True)
    closing = edge_likeness(frames, rows, speech.stretches, opening=False)
    cues = torch.stack([change(frames, rows), opening(rows), closing(rows), parting[rows]], dim=1)
    weights, fitted = fit_filter(frames, rows, standardised(cues))
    scale = fitted.std(dim=0).clamp(min=1e-3)
    scale[0] = 1  # the change keeps its fitted scale, so it counts for less in frames that do not show it linearly
    shown = min(len(speech.stretches) / AMPLE_EXAMPLES, 1)
    mix = cues.new_tensor([CHANGE_WEIGHT, shown * OPENING_WEIGHT, shown * CLOSING_WEIGHT, BRANCHING_WEIGHT]) / scale
    carried = filtered(frames, weights @ mix)
    carried += LOCAL_BRANCHING * standardised(parting, rows) - SLOW_SHARE * blurred(carried, SLOW)
    coarse = opening(torch.arange(0, len(frames), COARSE, device=rows.device))
    opens = blurred(coarse.repeat_interleave(COARSE)[: len(frames)].roll(-COARSE // 2 + 1), COARSE / 2)
    return standardised(carried + shown * LOCAL_OPENING * standardised(opens, rows), rows)


def taught(evidence: Tensor, speech: Speech, known: Spans) -> Tensor:
    """The evidence (T,), with what tells the edges of known words from their insides."""
    inner = inner_rows(speech.stretches)
    if not len(known) or len(inner) < 2:
        return evidence
    rows, word = _sampled_rows(Spans(known.start - 2, known.end + 3))
    distance = torch.minimum((rows - known.start[word]).abs(), (rows - known.end[word]).abs())
    weights, _ = fit_filter(speech.frames, rows, standardised((-(distance / 2.5).square() / 2).exp())[:, None])
    share = TAUGHT_WEIGHT * len(known) / (len(known) + TAUGHT_HALF)
    return standardised(evidence + share * standardised(filtered(speech.frames, weights[:, 0]), inner), inner)


def change(frames: Rows, rows: Tensor) -> Tensor:
    """The cosine distance between the sounds before and after each row: (R,)."""
    before, after = sounds_at(frames, rows, (-WIDTH, 0), WIDTH).chunk(2, dim=1)
    return 1 - cosine_similarity(before, after)


def edge_likeness(frames: Rows, sample: Tensor, stretches: Spans, opening: bool) -> Callable[[Tensor], Tensor]:
    """For rows (R,), how much what follows each is like the start of a stretch, or what precedes it like the end.

    A stretch begins and ends with a word, so these are free examples. The inside of its last word is the contrast.
    """
    device, stretches = sample.device, stretches[stretches.length > LAST_WORD.stop + INSIDE]
    if len(stretches) < FEWEST_EXAMPLES:
        return lambda rows: torch.zeros(len(rows), device=device)
    count, offsets = min(len(stretches), MOST_EXAMPLES) // GROUPS * GROUPS, OPENING if opening else CLOSING
    stretches = stretches[spread_sample(len(stretches), count, device)]
    inside = stretches.end - LAST_WORD.start - torch.arange(count, device=device) % len(LAST_WORD)
    places = stretches.start if opening else stretches.end - FADE, inside
    # The mean of the edges holds the silence that all of them are next to.
    kinds = [sounds_at(frames, at, offsets, WIDTH) for at in places]
    examples = torch.cat([normalize(each - each.mean(dim=0)) for each in kinds])
    mean, reach = sounds_at(frames, sample[::8], offsets, WIDTH).mean(dim=0), offsets[-1] - offsets[0] + WIDTH

    def difference(rows: Tensor) -> Tensor:
        sounds = normalize(sounds_at(frames, rows, offsets, WIDTH).sub_(mean))
        similarity = products(sounds, examples).view(-1, 2, count)
        own = torch.stack([torch.searchsorted(at, rows - reach).clamp_(max=count - 1) for at in places], dim=1)
        near = torch.stack([(at[n] - rows).abs() < reach for at, n in zip(places, own.T, strict=True)], dim=1)
        similarity.scatter_(2, own[..., None], similarity.gather(2, own[..., None]) * ~near[..., None])
        like, unlike = similarity.unflatten(2, (-1, GROUPS)).amax(dim=2).topk(NEAREST).values.mean(dim=2).T
        return like - unlike

    row_bytes = 4 * len(examples) + 16 * len(mean) + 1024
    return lambda rows: fill_rows(torch.empty(len(rows), device=device), lambda part: difference(rows[part]), row_bytes)


def branching(frames: Rows, first: Spans, second: Spans) -> Tensor:
    """How far pairs that match up to each row disagree beyond it: (T,).

    Inside a word little can come next, and after it almost anything can.
    """

    def parting(ours: Tensor, theirs: Tensor, sign: int) -> Tensor:
        def drop(rows: slice) -> Tensor:
            sides = (sounds_at(frames, edge[rows], range(-7, 8, 2)) for edge in (ours, theirs))
            one, other = (normalize(side.view(len(side), 2, 4, -1).sum(dim=2), dim=2) for side in sides)
            before, after = (one * other).sum(dim=2).T
            return sign * (before - after)

        drops = fill_rows(torch.empty(len(ours), device=ours.device), drop, 96 * frames.shape[1])
        return _mean_near(torch.cat([ours, theirs]), (drops - drops.mean()).repeat(2), len(frames))

    return parting(first.end, second.end, 1) + parting(first.start, second.start, -1)


def fit_filter(frames: Rows, rows: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
    """The linear filters (context * D, C) of the frames that best give the cues (R, C) at these rows, and their fit.

    A filter keeps what holds for a sound throughout the corpus, and drops the noise of each single place.
    """
    seen = sounds_at(frames, rows, CONTEXT)
    seen -= seen.mean(dim=0)
    covariance = (seen.T @ seen / len(rows)).double()
    covariance.diagonal().add_(RIDGE)
    weights = torch.linalg.solve(covariance, (seen.T @ cues / len(rows)).double()).float()
    return weights, seen @ weights


def filtered(frames: Rows, weights: Tensor) -> Tensor:
    """One filter (context * D,) at every row: (T,)."""
    taps, reach = weights.view(len(CONTEXT), -1), max(map(abs, CONTEXT))

    def block(rows: slice) -> Tensor:
        low, high = max(rows.start - reach, 0), min(rows.stop + reach, len(frames))
        tapped = pad(taps @ frames[low:high].float().T, (low - rows.start + reach, rows.stop + reach - high))
        size = rows.stop - rows.start
        return torch.stack([tapped[tap, reach + at :][:size] for tap, at in enumerate(CONTEXT)]).sum(dim=0)

    return fill_rows(weights.new_empty(len(frames)), block, 8 * frames.shape[1] + 16 * len(CONTEXT))


def sounds_at(frames: Rows, rows: Tensor, offsets: Sequence[int], width: int = 1) -> Tensor:
    """Side by side, the means of `width` frames from each offset after each row: (R, offsets * D)."""
    index = rows[:, None] + rows.new_tensor(offsets)
    total = frames.index_select(0, index.clamp(0, len(frames) - 1).flatten()).float()
    for step in range(1, width):
        total += frames.index_select(0, (index + step).clamp_(0, len(frames) - 1).flatten())
    return (total.div_(width) if width > 1 else total).view(len(rows), -1)


def inner_rows(stretches: Spans) -> Tensor:
    """A sample of the rows that are well inside a stretch."""
    return _sampled_rows(Spans(stretches.start + INSIDE, stretches.end - INSIDE))[0]


def blurred(values: Tensor, deviation: float) -> Tensor:
    """A Gaussian mean around each of the values (T,)."""
    reach = round(3 * deviation)
    return smoothed(values, (-0.5 * (torch.arange(-reach, reach + 1) / deviation).square()).exp())


def standardised(values: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
    """In deviations from the mean, both taken at `rows`. What does not vary comes out as 0."""
    deviation, mean = torch.std_mean(values[rows], dim=0, correction=0)
    return torch.where(deviation > 1e-5, (values - mean) / deviation, 0)


def _sampled_rows(spans: Spans) -> tuple[Tensor, Tensor]:
    """A sample of the spans' rows, and the span of each."""
    ends = spans.length.clamp(min=0).cumsum(0)
    drawn = spread_sample(int(ends[-1]), SAMPLE, ends.device)
    span = torch.searchsorted(ends, drawn, right=True)
    return spans.end[span] - (ends[span] - drawn), span


def _mean_near(rows: Tensor, values: Tensor, length: int) -> Tensor:
    """For each of `length` rows, the mean of the values (V,) given at `rows` near it, and 0 far from them all."""

    def spread(counts: Tensor) -> Tensor:  # whole numbers add up the same in any order
        return blurred(counts.new_zeros(length).index_add_(0, rows, counts).float(), 2.0)

    return spread((1024 * values).round().int()) / 1024 / (spread(torch.ones_like(rows, dtype=torch.int32)) + 0.05)
