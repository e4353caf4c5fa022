// Showing a prediction: a headline, the time that each label holds, a timeline, the scores and the segments.
const SHORTEST_SECONDS = 0.3; // of voice, to be judged at all
const LOWEST_SURE_SCORE = 0.5;
const COLOURS = {
  angry: "#d62728",
  disgust: "#2ca02c",
  fear: "#9467bd",
  happy: "#f2b01e",
  neutral: "#8c9aa6",
  sad: "#1f77b4",
};

const byId = (id) => document.getElementById(id);
const [answer, timeline, player] = ["answer", "timeline", "player"].map(byId);
const percent = (share) => `${Math.round(100 * share)}%`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const secondsIn = (segments) => segments.reduce((total, { start, end }) => total + end - start, 0);
const strongest = (segments) => segments.toSorted((a, b) => b.score - a.score)[0];

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function playFrom(seconds) {
  player.currentTime = seconds;
  player.play().catch(() => {}); // a pause or a new file may come before it starts
}

const playButton = (start, text) => element("button", [`▶ ${text}`], { onclick: () => playFrom(start) });

function headline({ label, score }, voiced) {
  if (label === "no_voice") return "No voice was found";
  if (secondsIn(voiced) < SHORTEST_SECONDS) return "Too short to judge";
  const whole = `${score < LOWEST_SURE_SCORE ? "Unsure, perhaps" : "Sounds"} ${label} (${percent(score)})`;
  const moment = strongest(voiced.filter((segment) => segment.label !== "neutral"));
  if (!(moment?.score >= LOWEST_SURE_SCORE) || voiced.every((segment) => segment.label === label))
    return whole;
  return `Sounds ${moment.label} at ${clock(moment.start)} (${percent(moment.score)})`;
}

export function hideAnswer() {
  answer.hidden = true;
  player.pause();
  URL.revokeObjectURL(player.src);
}

export function showAnswer(prediction, sound) {
  const { scores, segments, duration } = prediction;
  const voiced = segments.filter(({ label }) => label !== "no_voice");
  const groups = [...Map.groupBy(voiced, ({ label }) => label)].sort(
    ([, a], [, b]) => secondsIn(b) - secondsIn(a),
  );
  function swatch(label) {
    const made = element("i");
    made.style.background = COLOURS[label] ?? `hsl(${137.5 * Object.keys(scores).indexOf(label)} 60% 50%)`;
    return made;
  }
  function summaryRow([label, own]) {
    const { start, score } = strongest(own);
    const text = element("span", [element("b", [label]), ` for ${secondsIn(own).toFixed(1)} s`]);
    return element("li", [swatch(label), text, playButton(start, `${percent(score)} at ${clock(start)}`)]);
  }
  function bar({ start, end, label, score }) {
    const made = Object.assign(swatch(label), { title: `${clock(start)} ${label} ${percent(score)}` });
    const [left, width] = [start, end - start].map((seconds) => `${(100 * seconds) / duration}%`);
    Object.assign(made.style, { left, width, height: percent(score) });
    return made;
  }
  const scoreRow = ([label, value]) =>
    element("tr", [
      element("th", [label]),
      element("td", [element("meter", [], { value })]),
      element("td", [percent(value)]),
    ]);
  const segmentRow = ({ start, end, label, score }) =>
    element("li", [
      swatch(label),
      element("span", [`${score < LOWEST_SURE_SCORE ? "perhaps " : ""}${label} ${percent(score)}`]),
      playButton(start, `${clock(start)} to ${clock(end)}`),
    ]);

  byId("headline").textContent = headline(prediction, voiced);
  byId("summary").replaceChildren(...groups.map(summaryRow));
  byId("axis").replaceChildren(...[0, duration / 2, duration].map((time) => element("span", [clock(time)])));
  byId("scores").replaceChildren(
    ...Object.entries(scores)
      .sort(([, a], [, b]) => b - a)
      .map(scoreRow),
  );
  byId("segments").replaceChildren(...voiced.map(segmentRow));
  timeline.replaceChildren(...voiced.map(bar));
  timeline.style.setProperty("--played", "0%");
  timeline.onclick = ({ clientX }) => {
    const { left, width } = timeline.getBoundingClientRect();
    playFrom((duration * (clientX - left)) / width);
  };
  player.ontimeupdate = () =>
    timeline.style.setProperty("--played", `${(100 * player.currentTime) / duration}%`);
  player.src = URL.createObjectURL(sound);
  answer.hidden = false;
}
