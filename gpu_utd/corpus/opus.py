"""A fast path for mono Ogg Opus: only the packets that hold speech, decoded by libopus straight to 16 kHz.

FFmpeg decodes Opus at 48 kHz only, and libsndfile decodes a whole page to seek. PyAV's wheel ships libopus, so PyAV
finds the packets and libopus is called on them. Whatever is unusual is left to the general readers.
"""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from gpu_utd.corpus.libopus import LONGEST_PACKET, decode_packets, libopus
from gpu_utd.corpus.pieces import LEAD_IN, PIECE, Spread
from gpu_utd.records import SAMPLE_RATE, Samples

TICKS = 48_000 // SAMPLE_RATE  # Opus counts time at 48 kHz
PRE_ROLL = SAMPLE_RATE * 80 // 1000  # what the decoder needs to settle after a gap (RFC 7845, section 4.6)
NO_PROBING = {"codec_whitelist": "none"}  # or FFmpeg decodes a little on opening, which takes most of the time

# PyAV lets go of the interpreter at every packet, so two threads that read at once mostly wake each other.
_READING = threading.Lock()


class Piece(NamedTuple):
    data: NDArray[np.uint8]
    packets: NDArray[np.int64]  # the size of each, and its start and end in ticks: (N, 3)
    lead_in: int  # packets that belong to the piece before
    end: int  # the stream goes on at least to this tick


def _is_plain_mono(stream: av.AudioStream) -> bool:
    head = stream.codec_context.extradata or b""
    no_gain_or_mapping = head[16:] == bytes(3)
    return head.startswith(b"OpusHead") and stream.channels == 1 and no_gain_or_mapping and bool(stream.duration)


def read_opus(path: Path, spans: Sequence[tuple[int, int]], spread: Spread = map) -> Samples | None:
    """The whole recording, right within the sorted spans of samples.

    None if this path does not apply, and ValueError if the stream turns out to be broken.
    """
    if libopus() is None:
        return None
    with av.open(str(path.absolute()), format="ogg", container_options=NO_PROBING, metadata_errors="ignore") as file:
        if len(file.streams) != 1 or not file.streams.audio or not _is_plain_mono(stream := file.streams.audio[0]):
            return None
        # The encoder's delay comes before time zero, and the last packet is decoded past the end.
        delay = -(-stream.codec_context.delay // TICKS)
        length = ((stream.duration or 0) - stream.codec_context.delay) // TICKS
        samples = np.zeros(delay + length + LONGEST_PACKET, np.float32)

        def fill(piece: Piece) -> int:
            packets = piece.packets // (1, TICKS, TICKS) + (0, delay, delay)
            if (packets[:, 1] > delay + length).any() or not decode_packets(
                piece.data, packets, piece.lead_in, samples
            ):
                raise ValueError("a packet is damaged, or lies past the end")
            return piece.end

        end = max((spread if length > PIECE else map)(fill, _pieces(stream, spans)))
    return samples[delay : delay + min(length, end // TICKS)]


def _pieces(stream: av.AudioStream, spans: Sequence[tuple[int, int]]) -> Iterator[Piece]:
    """The packets that the spans need. One thread finds them, while others may decode the pieces it has found."""
    ahead = [(TICKS * (first - PRE_ROLL), TICKS * last) for first, last in reversed(spans)]
    demuxed = stream.container.demux()  # type: ignore[attr-defined]
    kept: list[av.Packet] = []
    rows: list[int] = []
    end, more = -stream.codec_context.delay, True
    while more:
        lead_in, cut, more = len(kept), max(end, 0) + TICKS * PIECE, False
        with _READING:
            for packet in demuxed:
                if not (size := packet.size):
                    break
                if packet.pts != (start := end):
                    raise ValueError("a page is lost, the stream is cut from a longer one, or streams are chained")
                end += packet.duration or 0
                while ahead and start >= ahead[-1][1]:
                    ahead.pop()
                if not ahead:
                    end = stream.duration or 0
                    break
                if end > ahead[-1][0]:
                    kept.append(packet)
                    rows += size, start, end
                if more := end >= cut:
                    break
        packets = np.array(rows, np.int64).reshape(-1, 3)
        yield Piece(np.frombuffer(b"".join(kept), np.uint8), packets, lead_in, end)
        done = np.searchsorted(packets[:, 1], end - TICKS * LEAD_IN)
        del kept[:done], rows[: 3 * done]
