// One of the demo's inputs: a file that is chosen, dropped or recorded. The newest replaces the one before.
// Gradio runs this as a function's body, and gives it `element`, `props`, `trigger` and `upload`.
const [input, choose, record, remove, message] = ["input", ".choose", ".record", ".remove", "p"].map(
  (selector) => element.querySelector(selector),
);
const MICROPHONE_PROBLEMS = {
  NotAllowedError: "This page may not use the microphone. Allow it beside the address bar",
  NotFoundError: "No microphone was found. Plug one in",
};
let work = new AbortController();
let recorder;

const report = (path) => trigger("upload", { path, time: performance.now() });

function begin(text) {
  work.abort();
  work = new AbortController();
  message.textContent = text;
  remove.hidden = !text;
  report(null);
  return work.signal;
}

async function send(file) {
  if (file.size > props.largest) {
    return begin(
      `${file.name} is over ${props.largest / 1e9} GB, the limit of this page. Use emotone predict.`,
    );
  }
  const signal = begin(`Reading ${file.name}…`);
  const { path } = await upload(file).catch(() => ({}));
  if (signal.aborted) return;
  message.textContent = path ? file.name : `${file.name} could not be read. Is the demo still running?`;
  if (path) report(path);
}

async function startRecording(signal) {
  // A browser's voice processing would flatten the very loudness and breath that the model listens to.
  const audio = { autoGainControl: false, echoCancellation: false, noiseSuppression: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio });
  const release = () => microphone.getTracks().forEach((track) => track.stop());
  if (signal.aborted) return release();
  const own = (recorder = new MediaRecorder(microphone));
  signal.onabort = () => {
    own.stop();
    release();
    record.textContent = "Record";
  };
  own.ondataavailable = ({ data }) => signal.aborted || send(new File([data], "Your recording"));
  own.start();
  record.textContent = "Stop";
  message.textContent = "Recording…";
}

choose.onclick = () => input.click();
input.onchange = () => {
  const [file] = input.files;
  input.value = ""; // or choosing the same file again would be no change
  if (file) send(file);
};
remove.onclick = () => {
  begin("");
  choose.focus();
};
record.onclick = () => {
  if (recorder?.state === "recording") return recorder.stop();
  const signal = begin("Waiting for the microphone…");
  startRecording(signal).catch((error) => {
    const problem =
      MICROPHONE_PROBLEMS[error.name] ?? `The microphone did not start (${error.message}). Try again`;
    if (!signal.aborted) message.textContent = `${problem}, or choose a file.`;
  });
};

choose.disabled = record.disabled = false;

const target = props.takes_any_drop ? document : element;
target.addEventListener("dragover", (event) => event.preventDefault());
target.addEventListener("drop", (event) => {
  event.preventDefault();
  event.stopPropagation();
  if (event.dataTransfer.files.length) send(event.dataTransfer.files[0]);
});
