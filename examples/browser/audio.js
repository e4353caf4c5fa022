// Any audio that the browser can play, as 16 kHz mono samples.
export const SAMPLING_RATE = 16000;
export const LONGEST_SECONDS = 3600; // a browser decodes the whole file into memory
const BLOCK = 15 * SAMPLING_RATE;

export async function decode(blob) {
  if ((await statedSeconds(blob)) > LONGEST_SECONDS + 1) {
    throw new Error("it is longer than an hour, the limit of this page. Use emotone predict, or cut it.");
  }
  const context = new OfflineAudioContext(1, 1, SAMPLING_RATE);
  const audio = await context.decodeAudioData(await blob.arrayBuffer()).catch(() => null);
  if (!audio?.length) throw new Error("this browser finds no audio in it. Try a wav or mp3 file.");
  return downmix(Array.from({ length: audio.numberOfChannels }, (_, index) => audio.getChannelData(index)));
}

// What the file's header says, or 0. What a browser has recorded says nothing.
async function statedSeconds(blob) {
  const probe = new Audio(URL.createObjectURL(blob));
  await new Promise((resolve) => (probe.onloadedmetadata = probe.onerror = resolve));
  URL.revokeObjectURL(probe.src);
  return Number.isFinite(probe.duration) ? probe.duration : 0;
}

// Averages the channels, after turning over any that is wired in opposite phase and would cancel.
function downmix(channels) {
  if (channels.length === 1) return channels[0];
  const mixed = new Float32Array(channels[0].length);
  const covariance = channels.map(() => channels.map(() => 0));
  for (let start = 0; start < mixed.length; start += BLOCK) {
    const block = channels.map((channel) => channel.subarray(start, start + BLOCK));
    const sparse = block.map(sparseAndCentred);
    sparse.forEach((a, i) => sparse.forEach((b, j) => a.forEach((x, t) => (covariance[i][j] += x * b[t]))));
    const powers = covariance.map((row, i) => row[i]);
    const lead = Math.max(
      powers.findIndex((power) => power >= Math.max(...powers) / 4),
      0,
    );
    block.forEach((samples, i) => {
      const sign = covariance[lead][i] < -0.5 * Math.sqrt(powers[i] * powers[lead]) ? -1 : 1;
      for (let t = 0; t < samples.length; t++) mixed[start + t] += (sign * samples[t]) / channels.length;
    });
  }
  return mixed;
}

function sparseAndCentred(samples) {
  const step = 1 + Math.floor(samples.length / 16384);
  const sparse = Array.from({ length: Math.ceil(samples.length / step) }, (_, t) => samples[t * step]);
  const mean = sparse.reduce((total, x) => total + x) / sparse.length;
  return sparse.map((x) => x - mean);
}

// Samples as a file that a player can seek in, which a browser's own recording is not.
export function asWav(samples) {
  const pcm = new Int16Array(samples.length);
  for (let t = 0; t < pcm.length; t++) pcm[t] = 32767 * Math.max(-1, Math.min(samples[t], 1));
  const sizes = (...values) => Uint32Array.from(values);
  const format = [
    sizes(16),
    Uint16Array.of(1, 1),
    sizes(SAMPLING_RATE, 2 * SAMPLING_RATE),
    Uint16Array.of(2, 16),
  ];
  const parts = [
    "RIFF",
    sizes(36 + pcm.byteLength),
    "WAVEfmt ",
    ...format,
    "data",
    sizes(pcm.byteLength),
    pcm,
  ];
  return new Blob(parts, { type: "audio/wav" });
}
