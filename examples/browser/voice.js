// Finding the voice in frames of 20 ms, as emotone/inference/voice.py does. voice.onnx is a copy of its network.
export const FRAME = 320;
const OVERHANG = 96; // the samples on each side of a frame that its spectrum takes in
const [SIZE, BINS, LOWEST_BIN] = [256, 129, 5];
const [HISTORY, LOOKAHEAD] = [110, 32]; // a verdict depends on no frame further away
const BLOCK = 750;

const table = (value) => Float64Array.from({ length: SIZE }, (_, index) => value(index));
const COSINES = table((index) => Math.cos((2 * Math.PI * index) / SIZE));
const SINES = table((index) => -Math.sin((2 * Math.PI * index) / SIZE));
const TAPER = table((index) => (1 - COSINES[index]) / 2 / SIZE);
const REVERSED = table((index) => parseInt([...(SIZE + index).toString(2).slice(1)].reverse().join(""), 2));
const [real, imaginary] = [table(() => 0), table(() => 0)];

// Writes one frame's magnitudes. Adding neighbouring samples folds what is above 4 kHz onto what is below.
function spectrum(samples, frame, magnitudes) {
  const at = (index) => samples[Math.max(0, Math.min(frame * FRAME - OVERHANG + index, samples.length - 1))];
  for (let i = 0; i < SIZE; i++) real[REVERSED[i]] = (at(2 * i) + at(2 * i + 1)) * TAPER[i];
  imaginary.fill(0);
  for (let half = 1; half < SIZE; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cosine = COSINES[(k * SIZE) / (2 * half)];
      const sine = SINES[(k * SIZE) / (2 * half)];
      for (let a = k, b = k + half; b < SIZE; a += 2 * half, b += 2 * half) {
        const x = real[b] * cosine - imaginary[b] * sine;
        const y = real[b] * sine + imaginary[b] * cosine;
        real[b] = real[a] - x;
        imaginary[b] = imaginary[a] - y;
        real[a] += x;
        imaginary[a] += y;
      }
    }
  }
  for (let bin = 0; bin < BINS; bin++) magnitudes[bin] = Math.sqrt(real[bin] ** 2 + imaginary[bin] ** 2);
}

// For each frame, the log-odds of any `voice` and of `speech`, and the `power` above the mains hum.
// `network(spectra, shape)` gives the log-odds, and `onProgress(share)` is awaited after each block.
export async function judgeFrames(samples, network, onProgress) {
  const count = Math.ceil(samples.length / FRAME);
  const [voice, speech, power] = [0, 0, 0].map(() => new Float32Array(count));
  for (let start = 0; start < count; start += BLOCK) {
    const first = Math.max(start - HISTORY, 0);
    const last = Math.min(start + BLOCK + LOOKAHEAD, count + (count % 2)); // the network takes frames in pairs
    const spectra = new Float32Array((last - first) * BINS);
    const magnitudes = (frame) => spectra.subarray((frame - first) * BINS, (frame - first + 1) * BINS);
    for (let frame = first; frame < last; frame++) spectrum(samples, frame, magnitudes(frame));
    const odds = await network(spectra, [1, (last - first) / 2, 2, BINS]);
    for (let frame = start; frame < Math.min(start + BLOCK, count); frame++) {
      voice[frame] = odds[2 * (frame - first)];
      speech[frame] = odds[2 * (frame - first) + 1];
      power[frame] = magnitudes(frame).reduce((sum, x, bin) => (bin < LOWEST_BIN ? 0 : sum + x * x), 0);
    }
    await onProgress(Math.min(start + BLOCK, count) / count);
  }
  return { voice, speech, power };
}
