// Samples from the reels that clips.py wrote, and playing them.

const RATE = data.sound.rate;
const PER_MS = RATE / 1000; // samples
const HELD_REELS = 200;
const FADE = RATE / 500; // samples at each end, against clicks
const LOUDNESS = 0.8; // every passage plays at this peak, however it was recorded
const MU_LAW = Float32Array.from({ length: 256 }, (_, byte) => {
  const level = (byte < 128 ? byte : byte - 256) / data.sound.levels;
  return (Math.sign(level) * Math.expm1(Math.abs(level) * Math.log1p(data.sound.mu))) / data.sound.mu;
});

const reels = new Map(); // promises of strings of bytes, the longest unused first
const arrived = new Map();

/** Each reel's script calls this. Those inside the page come in order. */
function takeReel(base64) {
  arrived.set(document.currentScript.reel ?? arrived.size, base64);
}

async function loadReel(number) {
  if (!arrived.has(number)) {
    const name = `${data.reels}${number}.js`;
    const script = element("script", "", { src: name });
    await new Promise((done) =>
      document.head.append(Object.assign(script, { reel: number, onload: done, onerror: done })),
    );
    script.remove();
    if (!arrived.has(number)) {
      reels.delete(number);
      throw new Error(`${name} is missing or damaged. Keep this page beside its clips folder, and reload it.`);
    }
  }
  const bytes = atob(arrived.get(number));
  if (data.reels) arrived.delete(number); // it can be loaded again
  return bytes;
}

function reel(number) {
  const bytes = reels.get(number) ?? loadReel(number);
  reels.delete(number);
  reels.set(number, bytes);
  if (reels.size > HELD_REELS) reels.delete(reels.keys().next().value);
  return bytes;
}

/** An occurrence with the speech around it, as {first, samples}. Pauses that were not kept are silence. */
async function passageAround(occurrence) {
  const [recording, first, last] = [occurrence.recording, occurrence.start * PER_MS, occurrence.end * PER_MS];
  const [from, to] = [first - data.sound.context, last + data.sound.context];
  const near = recording.stretches.filter(([start, length]) => start < to && start + length > from);
  if (!near.length) throw new Error(`This page has no sound for ${recording.id} at this time.`);
  const begin = Math.min(first, Math.max(from, near[0][0]));
  const end = Math.max(last, Math.min(to, near.at(-1)[0] + near.at(-1)[1]));
  const samples = new Float32Array(end - begin);
  for (const [start, length, place] of near) {
    const stop = Math.min(end, start + length);
    for (let at = Math.max(begin, start); at < stop;) {
      const onTape = place + at - start;
      const bytes = await reel(Math.floor(onTape / data.sound.reel));
      const offset = onTape % data.sound.reel;
      const count = Math.min(stop - at, data.sound.reel - offset);
      for (let i = 0; i < count; i++) samples[at - begin + i] = MU_LAW[bytes.charCodeAt(offset + i)];
      at += count;
    }
  }
  const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1e-3);
  return { first: begin, samples: samples.map((sample) => (sample * LOUDNESS) / peak) };
}

const player = {
  output: null,
  source: null,
  turn: 0, // rises with each request, so that a slow load cannot play over a later one

  stop() {
    this.turn++;
    this.source?.stop();
    this.source = null;
  },

  /** Calls `onStart` with the times at which the sound starts and ends. Gives true if nothing cut the sound short. */
  async play(occurrence, inContext, onStart) {
    this.stop();
    const turn = this.turn;
    // At the speech's own rate, the browser uses its best resampler. Safari lets only a click or key start it.
    this.output ??= new AudioContext({ sampleRate: RATE });
    this.output.resume();
    const passage = await passageAround(occurrence);
    if (turn !== this.turn) return false;
    const [first, last] = inContext
      ? [passage.first, passage.first + passage.samples.length]
      : [occurrence.start * PER_MS, occurrence.end * PER_MS];
    const buffer = this.output.createBuffer(1, Math.max(last - first, 1), RATE);
    const samples = passage.samples.subarray(first - passage.first, last - passage.first);
    buffer.copyToChannel(
      samples.map((x, i) => x * Math.min(1, (i + 1) / FADE, (samples.length - i) / FADE)),
      0,
    );
    const source = (this.source = new AudioBufferSourceNode(this.output, { buffer }));
    source.connect(this.output.destination);
    source.start();
    onStart(first / PER_MS, last / PER_MS);
    await new Promise((done) => (source.onended = done));
    return turn === this.turn;
  },
};
