import { SAMPLING_RATE, decode, loadRecognizer } from "./recognizer.js";

const LONGEST_SECONDS = 15; // the models learned from single utterances
const [inputs, file, record, status, scores] = ["inputs", "file", "record", "status", "scores"].map((id) =>
  document.getElementById(id),
);
let recognize, recorder;

function show({ label, score }) {
  const row = scores.insertRow();
  row.appendChild(document.createElement("th")).textContent = label;
  row.insertCell().appendChild(document.createElement("meter")).value = score;
  row.insertCell().textContent = `${(100 * score).toFixed(1)}%`;
}

async function score(blob, name) {
  scores.replaceChildren();
  inputs.disabled = true;
  try {
    const whole = await decode(blob);
    const samples = whole.subarray(0, LONGEST_SECONDS * SAMPLING_RATE);
    const started = performance.now();
    (await recognize(samples)).forEach(show);
    const part = `${samples.length < whole.length ? "the first " : ""}${(samples.length / SAMPLING_RATE).toFixed(1)} s`;
    status.textContent = `${name}: scored ${part} in ${Math.round(performance.now() - started)} ms.`;
  } catch (error) {
    status.textContent = `${name} could not be read (${error.message}). Try a wav or mp3 file.`;
  }
  inputs.disabled = false;
}

async function startRecording() {
  // A browser's voice processing would flatten the very loudness and breath that the model listens to.
  const audio = { autoGainControl: false, echoCancellation: false, noiseSuppression: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio });
  recorder = new MediaRecorder(microphone);
  const limit = setTimeout(() => recorder.stop(), LONGEST_SECONDS * 1000);
  recorder.ondataavailable = ({ data }) => {
    clearTimeout(limit);
    microphone.getTracks().forEach((track) => track.stop());
    record.textContent = "Record";
    score(data, "Your recording");
  };
  recorder.start();
  record.textContent = "Stop";
  status.textContent = "Recording…";
}

file.onchange = () => file.files.length && score(file.files[0], file.files[0].name);
record.onclick = async () => {
  if (recorder?.state === "recording") return recorder.stop();
  record.disabled = true;
  await startRecording().catch((error) => {
    status.textContent = `There is no microphone (${error.message}). Allow it, or choose a file.`;
  });
  record.disabled = false;
};

try {
  recognize = await loadRecognizer("model.onnx");
  status.textContent = "Ready.";
  inputs.disabled = false;
} catch (error) {
  status.textContent = error.message;
}
