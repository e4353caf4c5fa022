// The two networks, on onnxruntime-web: an exported emotone model, and the voice finder.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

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

async function open(url, cure) {
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${url} is missing. ${cure}`);
  try {
    const bytes = new Uint8Array(await response.arrayBuffer());
    const metadata = readMetadata(bytes);
    return { metadata, session: await ort.InferenceSession.create(bytes, { logSeverityLevel: 3 }) };
  } catch (cause) {
    throw new Error(`${url} is damaged, or is not an ONNX model. ${cure}`, { cause });
  }
}

// `score(samples)` gives a probability for each of `labels`, the last of which is `no_voice`.
export async function openModel(url) {
  const cure = `Run: emotone export compact --output ${url} --int8 --overwrite`;
  const { metadata, session } = await open(url, cure);
  if (!metadata.has("voice_sensitivity")) throw new Error(`${url} was not exported by this emotone. ${cure}`);
  if (JSON.parse(metadata.get("settings")).trim_silence) {
    throw new Error(`${url} needs its clips trimmed by Silero VAD, which this page does not do. ${cure}`);
  }
  const own = JSON.parse(metadata.get("labels"));
  const labels = [...own.filter((label) => label !== "no_voice"), "no_voice"];
  async function score(samples) {
    const { probabilities } = await session.run({ waveform: new ort.Tensor(samples, [1, samples.length]) });
    if (!probabilities.data.every(Number.isFinite))
      throw new Error("the model gave NaN: it or the audio is damaged.");
    return labels.map((_, index) => probabilities.data[index] ?? 0);
  }
  return { labels, score, sensitivity: Number(metadata.get("voice_sensitivity")) };
}

export async function openVoiceFinder(url) {
  const { session } = await open(url, "Copy it again from emotone's examples/browser.");
  return async (spectra, shape) => {
    const outputs = await session.run({ spectra: new ort.Tensor(spectra, shape) });
    return outputs[session.outputNames[0]].data;
  };
}
