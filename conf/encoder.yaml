ensemble:
  folds: 5
  members_a_fold: 2
  units: 160
  embedding: 128
  epochs: 10
  learning_rate: 0.004
  weight_decay: 0.1
  degradation: 1
  speaker_loss: 0.1
  seed: 0
encoder:
  name: facebook/wav2vec2-base-960h
  layers: 4
