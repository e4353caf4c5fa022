// An exported emotone model on onnxruntime-web. This file knows nothing of the page.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

export const SAMPLING_RATE = 16000;
const METADATA_FIELD = 14; // of ONNX's ModelProto

// onnxruntime-web does not expose a model's metadata, where the labels are.
function readMetadata(bytes) {
  const reader = protobuf.Reader.create(bytes);
  const metadata = new Map();
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag >>> 3 !== METADATA_FIELD) {
      reader.skipType(tag & 7);
      continue;
    }
    const entry = protobuf.Reader.create(reader.bytes());
    metadata.set(entry.skip().string(), entry.skip().string());
  }
  return metadata;
}

// Any audio that the browser can play, as 16 kHz mono samples.
export async function decode(blob) {
  const audio = await new OfflineAudioContext(1, 1, SAMPLING_RATE).decodeAudioData(await blob.arrayBuffer());
  const samples = new Float32Array(audio.length);
  for (let channel = 0; channel < audio.numberOfChannels; channel++) {
    audio.getChannelData(channel).forEach((value, index) => (samples[index] += value / audio.numberOfChannels));
  }
  return samples;
}

// Gives a function from samples to [{label, score}], likeliest first.
export async function loadRecognizer(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} is missing. Run: emotone export compact --output ${url}`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const labels = JSON.parse(readMetadata(bytes).get("labels"));
  const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 3 });
  return async (samples) => {
    const { probabilities } = await session.run({ waveform: new ort.Tensor(samples, [1, samples.length]) });
    const scores = labels.map((label, index) => ({ label, score: probabilities.data[index] }));
    return scores.sort((a, b) => b.score - a.score);
  };
}
