// From samples to the answer that `emotone predict --timeline` gives. This file knows nothing of the page.
import { SAMPLING_RATE } from "./audio.js";
import { RunningBaseline } from "./baseline.js";
import { openModel, openVoiceFinder } from "./model.js";
import { cutPieces, isSure, selectPieces } from "./pieces.js";
import { judgeFrames } from "./voice.js";

const WINDOW = 15 * SAMPLING_RATE; // the most that a model is given at once
const SWITCH_MARGIN = 0.1; // within a run of speech, a new label must beat the present one by this much
const FINDING_SHARE = 0.1; // of the progress

const best = (values) => values.indexOf(Math.max(...values));
const isVoice = (probabilities) => best(probabilities) !== probabilities.length - 1;
const plus = (total, probabilities, weight) => probabilities.map((p, i) => (total[i] ?? 0) + weight * p);
const loudest = (parts) => parts.reduce((most, { energy }) => Math.max(most, energy), 0);

// Gives a function from 16 kHz samples to `{label, score, scores, duration, segments}`.
// Its `onProgress(share)` is awaited between steps, and may throw to stop the work.
export async function loadRecognizer(modelUrl, voiceUrl) {
  const model = await openModel(modelUrl);
  const finder = await openVoiceFinder(voiceUrl);
  const silence = model.labels.map((label) => +(label === "no_voice"));

  // A model may take speech in an unfamiliar room for no voice. Its emotions still count.
  async function score(samples, sure) {
    const probabilities = await model.score(samples);
    const emotions = probabilities.with(-1, 0);
    const total = emotions.reduce((a, b) => a + b);
    return sure && !isVoice(probabilities) && total ? emotions.map((p) => p / total) : probabilities;
  }

  function named(probabilities) {
    const scores = Object.fromEntries(model.labels.map((label, i) => [label, probabilities[i]]));
    return { label: model.labels[best(probabilities)], score: Math.max(...probabilities), scores };
  }

  return async (samples, onProgress = () => {}) => {
    const frames = await judgeFrames(samples, finder, (share) => onProgress(FINDING_SHARE * share));
    const pieces = cutPieces(samples, frames, model.sensitivity);
    const baseline = new RunningBaseline(model.labels);
    for (const piece of pieces) {
      const length = piece.end - piece.start;
      const own = piece.samples ? await score(piece.samples, isSure(piece.plainFrames, length)) : silence;
      piece.probabilities = isVoice(own) ? baseline.correct(own) : own;
      if (isVoice(own) && piece.isSpeech) baseline.learn(own, length / SAMPLING_RATE);
      await onProgress(FINDING_SHARE + ((1 - FINDING_SHARE) * piece.end) / samples.length);
    }
    const { opening, rest } = splitAtWindow(selectPieces(pieces));
    opening.probabilities = opening.length ? await score(opening.samples, opening.sure) : silence;
    const segments = joinPieces(pieces).map(({ start, end, total }) => ({
      start: start / SAMPLING_RATE,
      end: end / SAMPLING_RATE,
      ...named(plus([], total, 1 / (end - start))),
    }));
    return {
      ...named(overall([opening, ...rest], pieces) ?? silence),
      duration: samples.length / SAMPLING_RATE,
      segments,
    };
  };
}

// The first 15 s of voice are scored as one clip, and the rest piece by piece.
function splitAtWindow(pieces) {
  const [joined, taken, rest] = [new Float32Array(WINDOW), [], []];
  let [length, plainFrames] = [0, 0];
  for (const piece of pieces) {
    const fits = Math.min(piece.samples.length, WINDOW - length);
    joined.set(piece.samples.subarray(0, fits), length);
    length += fits;
    plainFrames += Math.floor((piece.plainFrames * fits) / piece.samples.length);
    if (fits) taken.push(piece);
    if (fits < piece.samples.length) rest.push({ ...piece, length: piece.samples.length - fits });
  }
  const samples = joined.slice(0, length);
  return { opening: { samples, length, energy: loudest(taken), sure: isSure(plainFrames, length) }, rest };
}

// The mean of the parts that are a voice, by length. Without speech, a voice must be the loudest sound.
function overall(parts, pieces) {
  const voices = parts.filter((part) => isVoice(part.probabilities));
  const rivals = [
    ...parts.filter((part) => !isVoice(part.probabilities)),
    ...pieces.filter((piece) => !piece.samples),
  ];
  if (!voices.length || !(pieces.some((piece) => piece.isSpeech) || loudest(voices) > loudest(rivals))) {
    return isVoice(parts[0].probabilities) ? null : parts[0].probabilities;
  }
  const length = voices.reduce((total, part) => total + part.length, 0);
  return voices.reduce((mean, part) => plus(mean, part.probabilities, part.length / length), []);
}

// Segments `{start, end, total}`, where `total` is the sum of the pieces' probabilities times their lengths.
function joinPieces(pieces) {
  const segments = [];
  for (const { start, end, probabilities } of pieces) {
    const [before, open] = [segments.at(-2), segments.at(-1)];
    const total = plus(open?.total ?? [], probabilities, end - start);
    if (open && continues(open, probabilities, total, before)) Object.assign(open, { end, total });
    else segments.push({ start, end, total: plus([], probabilities, end - start) });
  }
  return segments;
}

function continues(open, probabilities, total, before) {
  const [present, likeliest] = [best(open.total), best(probabilities)];
  const closeCall =
    [open.total, probabilities, total].every(isVoice) &&
    probabilities[likeliest] - probabilities[present] < SWITCH_MARGIN &&
    !(before && best(total) === best(before.total));
  return likeliest === present || closeCall;
}
