// The inputs: a file or the microphone. The newest one stops whatever the one before was doing.
import { hideAnswer, showAnswer } from "./answer.js";
import { LONGEST_SECONDS, asWav, decode } from "./audio.js";
import { loadRecognizer } from "./recognizer.js";

const { inputs, file, choose, record, status, progress } = Object.fromEntries(
  Array.from(document.querySelectorAll("[id]"), (element) => [element.id, element]),
);
const MICROPHONE_PROBLEMS = {
  NotAllowedError: "This page may not use the microphone. Allow it beside the address bar",
  NotFoundError: "No microphone was found. Plug one in",
};
let recognize, recorder;
let work = new AbortController();

function begin(message) {
  work.abort();
  work = new AbortController();
  hideAnswer();
  progress.hidden = true;
  status.textContent = message;
  return work.signal;
}

// Lets the page draw and take clicks. A timer would crawl in a background tab.
function breathe() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve));
}

async function score(blob, name) {
  const signal = begin(`Scoring ${name}…`);
  progress.removeAttribute("value");
  progress.hidden = false;
  async function onProgress(share) {
    await breathe();
    signal.throwIfAborted();
    progress.value = share;
  }
  try {
    const samples = await decode(blob);
    const prediction = await recognize(samples, onProgress);
    await onProgress(1);
    showAnswer(prediction, asWav(samples));
    status.textContent = `Scored all of ${name}.`;
  } catch (error) {
    if (signal.aborted) return;
    status.textContent = `Could not score ${name}: ${error.message}`;
  }
  progress.hidden = true;
}

async function startRecording(signal) {
  // A browser's voice processing would flatten the very loudness and breath that the model listens to.
  const audio = { autoGainControl: false, echoCancellation: false, noiseSuppression: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (signal.aborted) return release();
  const own = (recorder = new MediaRecorder(microphone));
  const limit = setTimeout(() => own.stop(), LONGEST_SECONDS * 1000);
  signal.onabort = () => {
    own.stop();
    release();
    clearTimeout(limit);
    record.textContent = "Record";
  };
  own.ondataavailable = ({ data }) => signal.aborted || score(data, "your recording");
  own.start();
  record.textContent = "Stop";
  status.textContent = "Recording…";
}

choose.onclick = () => file.click();
file.onchange = () => {
  const [chosen] = file.files;
  file.value = ""; // or choosing the same file again would be no change
  if (chosen) score(chosen, chosen.name);
};
record.onclick = () => {
  if (recorder?.state === "recording") return recorder.stop();
  const signal = begin("Waiting for the microphone…");
  startRecording(signal).catch((error) => {
    const problem =
      MICROPHONE_PROBLEMS[error.name] ?? `The microphone did not start (${error.message}). Try again`;
    if (!signal.aborted) status.textContent = `${problem}, or choose a file.`;
  });
};

try {
  recognize = await loadRecognizer("model.onnx", "voice.onnx");
  status.textContent = "Ready.";
  inputs.disabled = false;
} catch (error) {
  status.textContent = error.message;
}
