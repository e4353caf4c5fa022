# The bundled hybrid. Ordinary speech teaches `neutral`, and the degraded copies keep a poor microphone or a
# room from coming to mean an emotion.
extends: hybrid
model:
  # Deviations over time tell corpora apart more than emotions.
  pooling: mean
labels: [angry, disgust, fear, happy, neutral, sad]
# Anger is the easiest class, and takes in loud talk and joy unless it is drawn less often.
mix:
  # Its listeners voted sad for a quarter of its sad clips. The rest sound like ordinary talk.
  cremad: {share: 0.32, degraded: 0.5, weights: {angry: 0.5, sad: 0.22}}
  emodb: {share: 0.1, degraded: 2, weights: {angry: 0.3, sad: 1.5}}
  resd: {share: 0.07, degraded: 0.4, weights: {angry: 0.3, sad: 1.5}}
  ysed: {share: 0.07, degraded: 0.8, weights: {angry: 0.3, sad: 1.5}}
  banglaser: {share: 0.08, degraded: 0.8, weights: {angry: 0.3, sad: 1.5}}
  javanese: {share: 0.06, limit: 800, degraded: 0.7, weights: {angry: 0.3, sad: 1.5}}
  indowave: {share: 0.02, degraded: 0.5}
  commonvoice: {share: 0.22, limit: 1500, degraded: 0.5}
  speechocean: {share: 0.05, limit: 500, degraded: 0.4}
  sarawak: {share: 0.12, degraded: 2}
  breton-chess: {share: 0.03, degraded: 2}
  # A laugh or a sigh is a voice too.
  emogator: {share: 0.02, limit: 700, labelled: false}
  noise: {share: 0.02}
  sounds: {share: 0.025, degraded: 0.5}
  ambience: {share: 0.01}
  music: {share: 0.01, degraded: 1}
  generated: {share: 0.03, limit: 300}
# Small steps and strong decay keep the fusion near to linear, which carries over best to other corpora.
learning_rate: 0.0006
weight_decay: 10
batch_size: 96
augmentation: {crop: 0.25}
class_weights: false
clips_per_epoch: 9000
epochs: 8
max_seconds: 5
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 1, called_neutral: 0.96}
# From runs that each left some training corpora out. On those, `sad` was the most often missed.
calibration: {offsets: {angry: -0.5, disgust: -1.5, fear: -1.5, happy: -0.5, no_voice: 1}, softening: 1.3}
score_validation: false
score_test: false
find_voice: false
