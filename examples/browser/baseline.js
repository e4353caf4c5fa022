// Judging a voice against its own speech so far, by the rule RUNNING of emotone/inference/baseline.py.
const RULE = { caution: 0.5, strength: 0.8, halfTrustSeconds: 3, ordinary: -0.45, emotional: 0.3 };
const MARGINS = new Map(Object.entries({ sad: 0.65, happy: 1, angry: 2.2, disgust: 3, fear: 3 }));
const USUAL_MARGIN = 1.5;
const PIECES_KEPT = 200;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const emotionLogs = (probabilities) => probabilities.slice(0, -1).map((p) => Math.log(p + 1e-30));

// Probabilities are in the order of `labels`, whose last is `no_voice`.
export class RunningBaseline {
  #history = [];
  #neutral;
  #margins;

  constructor(labels) {
    const isBurstModel = labels.includes("surprise (positive)"); // laughs and sighs have no ordinary state
    this.#neutral = isBurstModel ? -1 : labels.indexOf("neutral");
    this.#margins = labels.map((label) => (MARGINS.get(label) ?? USUAL_MARGIN) + RULE.caution);
  }

  // Takes the model's own scores of that many seconds of speech.
  learn(probabilities, seconds) {
    if (this.#neutral < 0) return;
    const logs = emotionLogs(probabilities);
    const odds = logs.map((log) => log - logs[this.#neutral]);
    this.#history = [...this.#history, { odds, seconds }].slice(-PIECES_KEPT);
  }

  correct(probabilities) {
    if (!this.#history.length) return probabilities;
    const seconds = sum(this.#history.map((piece) => piece.seconds));
    const logs = emotionLogs(probabilities);
    const ordinary = logs.map((_, i) => (i === this.#neutral ? -Infinity : this.#median(i, seconds)));
    // A voice that is emotional most of the time is no baseline.
    const calm = (RULE.emotional - Math.max(...ordinary)) / (RULE.emotional - RULE.ordinary);
    const trust = (seconds / (seconds + RULE.halfTrustSeconds)) * Math.max(0, Math.min(calm, 1));
    const excess = ordinary.map((odds, i) => (i === this.#neutral ? 0 : odds + this.#margins[i]));
    const emotions = logs.map((log, i) => Math.exp(log - trust * RULE.strength * excess[i]));
    const noVoice = probabilities.at(-1);
    return [...emotions.map((value) => (value / sum(emotions)) * (1 - noVoice)), noVoice];
  }

  // Of one emotion's log-odds, with each piece counting by its length. Rounding must not decide a tie.
  #median(emotion, seconds) {
    let passed = 0;
    const sorted = this.#history.toSorted((a, b) => a.odds[emotion] - b.odds[emotion]);
    return sorted.find((piece) => 2 * (passed += piece.seconds) >= seconds - 1e-6).odds[emotion];
  }
}
