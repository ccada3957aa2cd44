# The system of the bundled model: small time-delay networks on log-mel frames; see docs/methods.md.
ensemble:
  folds: 5  # of the speakers
  members_a_fold: 2  # that leave it out; deep and shallow in turn
  units: 160
  embedding: 128
  epochs: 8
  learning_rate: 0.004  # the peak, after a warm-up and before a cosine decay
  weight_decay: 0.1
  degradation: 0.7  # scales the chance that a crop gets noise, a room, a codec or a telephone line
  speaker_loss: 0.1  # the weight of telling the training speakers apart
  seed: 0
