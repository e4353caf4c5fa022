// Judging a voice against its own speech so far, by the rule RUNNING of emotone/inference/baseline.py.
const RULE = { typical: 2, strength: 0.7, halfTrustSeconds: 8, sharpness: 1, ordinary: -1, emotional: 0 };
const PIECES_KEPT = 200;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const emotionLogs = (probabilities) => probabilities.slice(0, -1).map((p) => Math.log(p + 1e-30));

// Probabilities are in the order of `labels`, whose last is `no_voice`.
export class RunningBaseline {
  #history = [];
  #neutral;

  constructor(labels) {
    const isBurstModel = labels.includes("surprise (positive)"); // laughs and sighs have no ordinary state
    this.#neutral = isBurstModel ? -1 : labels.indexOf("neutral");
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
    const excess = logs.map((_, i) => (i === this.#neutral ? 0 : this.#median(i, seconds) + RULE.typical));
    // A voice that is emotional most of the time is no baseline.
    const calm = (RULE.emotional - Math.max(...excess) + RULE.typical) / (RULE.emotional - RULE.ordinary);
    const trust = (seconds / (seconds + RULE.halfTrustSeconds)) * Math.max(0, Math.min(calm, 1));
    const shifted = logs.map((log, i) => log - trust * RULE.strength * excess[i]);
    const emotions = shifted.map((log) =>
      Math.exp((log - Math.max(...shifted)) * (1 + trust * (RULE.sharpness - 1))),
    );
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
