// A small wide-band spectrogram, in which formants show.

const FFT_SIZE = 256;
const WINDOW = Float32Array.from({ length: RATE / 125 }, (_, i) => Math.sin((Math.PI * (i + 0.5) * 125) / RATE) ** 2);
const COSINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, i) => Math.cos((2 * Math.PI * i) / FFT_SIZE));
const SINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, i) => -Math.sin((2 * Math.PI * i) / FFT_SIZE));
const REVERSED = Uint16Array.from({ length: FFT_SIZE }, (_, i) =>
  parseInt([...i.toString(2).padStart(Math.log2(FFT_SIZE), "0")].reverse().join(""), 2),
);
const COLUMNS = 300;
const BINS = (6000 * FFT_SIZE) / RATE; // up to 6 kHz
const RANGE_DB = 50;
const PRE_EMPHASIS = 0.95;
const OUTSIDE = 0.3; // of the ink, for the sound beside the occurrence

/** In place, on input in bit-reversed order. */
function fft(real, imaginary) {
  for (let half = 1; half < FFT_SIZE; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cosine = COSINES[(k * FFT_SIZE) / (2 * half)];
      const sine = SINES[(k * FFT_SIZE) / (2 * half)];
      for (let a = k, b = k + half; a < FFT_SIZE; a += 2 * half, b += 2 * half) {
        const x = real[b] * cosine - imaginary[b] * sine;
        const y = real[b] * sine + imaginary[b] * cosine;
        real[b] = real[a] - x;
        imaginary[b] = imaginary[a] - y;
        real[a] += x;
        imaginary[a] += y;
      }
    }
  }
}

/** Decibels of the windows centred on these samples, a column after a column. */
function decibels(samples, centres) {
  const levels = new Float32Array(centres.length * BINS);
  const [real, imaginary] = [new Float32Array(FFT_SIZE), new Float32Array(FFT_SIZE)];
  centres.forEach((centre, column) => {
    real.fill(0);
    imaginary.fill(0);
    const start = centre - WINDOW.length / 2;
    for (let i = Math.max(0, 1 - start); i < Math.min(WINDOW.length, samples.length - start); i++) {
      real[REVERSED[i]] = WINDOW[i] * (samples[start + i] - PRE_EMPHASIS * samples[start + i - 1]);
    }
    fft(real, imaginary);
    for (let bin = 0; bin < BINS; bin++) {
      levels[column * BINS + bin] = 10 * Math.log10(real[bin] ** 2 + imaginary[bin] ** 2 + 1e-12);
    }
  });
  return levels;
}

/** Draw `view`, {start, length}, in black on nothing: the style sheet turns it over on a dark page. */
function drawSpectrogram(canvas, passage, occurrence, view) {
  const times = Array.from({ length: COLUMNS }, (_, x) => view.start + ((x + 0.5) * view.length) / COLUMNS);
  const inside = times.map((time) => occurrence.start <= time && time < occurrence.end);
  const levels = decibels(
    passage.samples,
    times.map((time) => Math.round(time * PER_MS) - passage.first),
  );
  const top = levels.reduce((most, level, i) => (inside[Math.floor(i / BINS)] ? Math.max(most, level) : most), -60);
  const image = new ImageData(COLUMNS, BINS);
  levels.forEach((level, i) => {
    const column = Math.floor(i / BINS);
    const ink = Math.min(1, Math.max(0, 1 + (level - top) / RANGE_DB)) ** 1.4;
    image.data[4 * ((BINS - 1 - (i % BINS)) * COLUMNS + column) + 3] = 230 * ink * (inside[column] ? 1 : OUTSIDE);
  });
  Object.assign(canvas, { width: COLUMNS, height: BINS }).getContext("2d").putImageData(image, 0, 0);
}
