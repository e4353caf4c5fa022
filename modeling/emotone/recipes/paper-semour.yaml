# Section 5.5 of the hybrid's paper: a burst model, fine-tuned on a tenth of SEMOUR+ with its focal loss.
# The paper gives no other setting for this, so the rest are ours.
extends: adapt-hybrid
base: hybrid-bursts
fraction: 0.1
label_smoothing: 0
focal_gamma: 2
