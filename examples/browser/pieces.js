// Cutting a recording into pauses and pieces of voice short enough to hold one emotion.
// This is emotone/inference/pieces.py, which gives the reasons, for a recording that is whole from the start.
import { FRAME } from "./voice.js";

// In frames.
const [MARGIN, EDGE, SHORTEST_SILENCE] = [10, 40, 10];
const SHORTEST_GAP = EDGE + SHORTEST_SILENCE;
const [SHORTEST_CUT, LONGEST_CUT, LONGEST_PIECE, DIP] = [60, 175, 200, 15];
const [LIKELY, REACH, PLAIN, SPEECH_FRAMES] = [1.5, 10, 3, 8];
const [SURE_FRAMES, SURE_SHARE] = [25, 0.2];

const sum = (values) => values.reduce((total, value) => total + value, 0);

// Whether so much is plainly speech that the model's own `no_voice` does not count.
export const isSure = (plainFrames, length) =>
  plainFrames >= Math.max(SURE_FRAMES, (SURE_SHARE * length) / FRAME);

// Pieces `{start, end, energy}` that tile the samples. All but the pauses have `samples`.
export function cutPieces(samples, { voice, speech, power }, sensitivity) {
  const likely = voice.map((odds) => odds + sensitivity > LIKELY);
  const nearLikely = (frame) => likely.subarray(Math.max(frame - REACH, 0), frame + REACH + 1).includes(1);
  const voiced = Array.from(
    voice,
    (odds, i) => +(odds + sensitivity > 0 && power[i] > 0 && nearLikely(i)),
  ).join("");
  const pieces = [];
  let background = Array(LONGEST_PIECE).fill(0); // the latest frames' power, and 0 where they were voice
  for (let first = 0, inVoice = false; first < voiced.length;) {
    const [frames, voiceFollows] = (inVoice ? endOfVoice : endOfPause)(
      voiced.slice(first),
      power.subarray(first),
      first,
    );
    if (frames) {
      const [start, end] = [first * FRAME, Math.min((first + frames) * FRAME, samples.length)];
      const powers = Array.from(power.subarray(first, first + frames));
      const plainFrames = speech.subarray(first, first + frames).filter((odds) => odds > PLAIN).length;
      const [energy, isSpeech] = [sum(powers), plainFrames >= SPEECH_FRAMES];
      if (inVoice && (isSpeech || energy > sum(background))) {
        const afterPause = pieces.length > 0 && !pieces.at(-1).samples;
        const own = withoutPadding(
          samples.subarray(start, end),
          afterPause,
          end < samples.length && !voiceFollows,
        );
        pieces.push({ start, end, energy, samples: own, plainFrames, isSpeech });
        powers.fill(0);
      } else {
        pieces.push({ start, end, energy: loudest(background.concat(powers)) });
      }
      background = background.concat(powers).slice(-LONGEST_PIECE);
    }
    [first, inVoice] = [first + frames, voiceFollows];
  }
  return pieces;
}

// Both give the piece's length, and whether a voice follows. `voiced` has a 0 or a 1 for each remaining frame.
function endOfPause(voiced, power, first) {
  const onset = voiced.indexOf("1");
  if (onset < 0) return [voiced.length, false];
  return [first === 0 && onset <= EDGE ? 0 : onset - margin(power.slice(0, onset).reverse()), true];
}

function endOfVoice(voiced, power) {
  const horizon = LONGEST_PIECE + SHORTEST_GAP;
  let end = voiced.slice(0, horizon).indexOf("0".repeat(SHORTEST_GAP), voiced.indexOf("1"));
  if (end < 0 && voiced.length >= horizon) return [deepestDip(power), true];
  if (end < 0) {
    end = voiced.lastIndexOf("1") + 1;
    if (voiced.length - end <= EDGE) return [voiced.length, false];
  }
  return [end + margin(power.subarray(end)), false];
}

function margin(outwards) {
  const sounding = Array.from(outwards.subarray(0, SHORTEST_GAP), (power) => +(power > 0)).join("");
  const silence = sounding.indexOf("0".repeat(SHORTEST_SILENCE));
  return silence < 0 ? Math.min(MARGIN, outwards.length) : silence;
}

function deepestDip(power) {
  const around = power.subarray(SHORTEST_CUT - (DIP >> 1), LONGEST_CUT + (DIP >> 1));
  const sums = movingSums(
    Array.from(around, (value) => Math.round(16 * Math.log(value + 1e-30))),
    DIP,
  );
  return SHORTEST_CUT + sums.indexOf(Math.min(...sums));
}

// The energy of a pause's loudest four seconds, where `powers` starts with the background before it.
const loudest = (powers) => movingSums(powers.slice(1), LONGEST_PIECE).reduce((a, b) => Math.max(a, b));

function movingSums(values, width) {
  const sums = [sum(values.slice(0, width))];
  for (let i = width; i < values.length; i++) sums.push(sums.at(-1) + values[i] - values[i - width]);
  return sums;
}

function withoutPadding(samples, atStart, atEnd) {
  const [first, last] = [samples.findIndex((x) => x !== 0), samples.findLastIndex((x) => x !== 0)];
  return first < 0 ? samples : samples.subarray(atStart ? first : 0, atEnd ? last + 1 : undefined);
}

// The pieces that speak for a recording: its speech and what adjoins it, or without speech, every voice.
export function selectPieces(pieces) {
  const hasSpeech = pieces.some((piece) => piece.isSpeech);
  const nearSpeech = (index) => [-1, 0, 1].some((step) => pieces[index + step]?.isSpeech);
  return pieces.filter((piece, index) => piece.samples && (!hasSpeech || nearSpeech(index)));
}
