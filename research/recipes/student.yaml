# What every student of `python -m research.distil` hears.
labels: [angry, disgust, fear, happy, neutral, sad]
mix:
  # Its listeners voted sad for a quarter of its sad clips. The rest sound like ordinary talk.
  cremad: {share: 0.27, weights: {sad: 0.6}}
  emodb: {share: 0.06}
  resd: {share: 0.11}
  ysed: {share: 0.08}
  banglaser: {share: 0.1}
  javanese: {share: 0.05}
  indowave: {share: 0.02}
  commonvoice: {share: 0.17}
  speechocean: {share: 0.04, limit: 1200}
  sarawak: {share: 0.04}
  breton-chess: {share: 0.01}
  # A laugh or a sigh is a voice too.
  emogator: {share: 0.025, limit: 1500, labelled: false}
  noise: {share: 0.015}
  sounds: {share: 0.02}
  ambience: {share: 0.005}
  music: {share: 0.005}
  generated: {share: 0.02, limit: 600}
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 0.6, called_neutral: 0.92}
calibration: {offsets: {no_voice: 1}}
optimizer: muon
warmup: 0.03
max_gradient_norm: 1
augmentation:
  speed: 0.75
  pitch: 0.4
  vocal_tract: 0.5
  silence: 0.15
  room: 0.3
  noise: 0.35
  compression: 0.25
  band_limit: 0.15
  codec: 0.1
find_voice: false
score_validation: false
score_test: false
