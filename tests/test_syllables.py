import math
from dataclasses import replace

import pytest
import torch
from builders import DEMO, seeds, speech_of, stretch_lengths
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd import Settings, discover
from gpu_utd.errors import InputError, SettingError
from gpu_utd.segments.choice import cut_segments
from gpu_utd.segments.syllables import QUIETEST, oscillation, peaks, syllable_edges, syllable_segments
from gpu_utd.settings.stages import Syllables


def pulses(length, onsets, loudness=1.0):
    """One stretch with a vowel of 100 ms at each onset."""
    speech = speech_of([length])
    envelope = torch.full_like(speech.envelope, 0.01)
    for onset in onsets:
        envelope[int(speech.stretches.start) + onset :][:10] = 0.3
    return replace(speech, envelope=envelope * loudness)


@pytest.mark.parametrize("loudness", [1.0, 0.02])
def test_edges_are_the_vowel_onsets_at_any_loudness(loudness):
    speech = pulses(90, [10, 31, 52, 73], loudness)
    edges = (syllable_edges(speech, Syllables()) - speech.stretches.start).tolist()
    assert edges[:-1] == [0, 10, 31, 52, 73]
    assert edges[-1] == 90


def test_oscillation_is_a_critically_damped_oscillator_run_both_ways():
    envelope = pulses(90, [10, 31, 52, 73]).envelope
    omega, step = 2 * math.pi * 15 / 100, 0.01

    def driven(forces):
        position, speed, path = forces[0], 0.0, []
        for force in forces:
            speed += step * (omega**2 * (force - position) - 2 * omega * speed)
            position += step * speed
            path.append(position)
        return path

    fine = (envelope + QUIETEST).log().repeat_interleave(100).tolist()
    expected = torch.tensor(driven(driven(fine)[::-1])[::-1][50::100])
    assert torch.allclose(oscillation(envelope, 15), expected, atol=0.03)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.integers(1, 5))
def test_peaks_match_their_definition(values, reach):
    def is_peak(at):
        before, after = values[max(0, at - reach) : at], values[at : at + reach + 1]
        return all(each < values[at] for each in before) and max(after) == values[at] > min(before + after)

    assert peaks(torch.tensor(values).float(), reach).tolist() == list(map(is_peak, range(len(values))))


@given(stretch_lengths, seeds, st.integers(1, 30), st.integers(0, 40))
def test_segments_are_all_pairs_of_edges_within_the_lengths_in_order(lengths, seed, shortest, more):
    speech, settings = speech_of(lengths, seed), Syllables(min_length=shortest, max_length=shortest + more)
    edges, stretches = syllable_edges(speech, settings).tolist(), speech.stretches
    expected = [
        [start, end, number, number // 2]
        for number, (low, high) in enumerate(zip(stretches.start.tolist(), stretches.end.tolist(), strict=True))
        for start in edges
        for end in edges
        if low <= start and end <= high and shortest <= end - start <= shortest + more
    ]
    assert torch.stack(list(vars(syllable_segments(speech, settings)).values()), dim=1).tolist() == expected


@pytest.mark.parametrize(
    ("level", "said"), [(0.0, "needs the audio"), (0.2, "no run of syllables lasts from 20 to 56")]
)
def test_a_flat_envelope_has_no_syllables_and_says_so(level, said):
    speech = speech_of([200])
    with pytest.raises(InputError, match=said):
        cut_segments(replace(speech, envelope=torch.full_like(speech.envelope, level)), Syllables())


@pytest.mark.parametrize(
    ("key", "value"), [("frequency", 0), ("frequency", math.nan), ("min_gap", 1), ("min_length", 0), ("max_length", 19)]
)
def test_bad_settings_are_named(key, value):
    with pytest.raises(SettingError, match=f"segments.{key} is {value}"):
        Syllables(**{key: value})


def test_syllables_find_the_demo_words():
    pairs = discover(DEMO, Settings(segments=Syllables(), device="cpu")).metrics["pairs"]
    assert next(point for point in pairs["curve"] if point["coverage"] > 0.3)["ned"] < 0.25
