# A frozen pretrained encoder under our ensemble. It needs the `encoder` extra; see docs/methods.md.
encoder:
  name: facebook/wav2vec2-base-960h  # on the Hugging Face hub, or a folder; or give --encoder
  layers: 4  # of the transformer
ensemble:
  folds: 5  # of the speakers
  members_a_fold: 2  # that leave it out
  embedding: 128
  epochs: 10
  learning_rate: 0.001  # the peak, after a warm-up and before a cosine decay
  weight_decay: 0.1
  speaker_loss: 0  # the weight of telling the training speakers apart
  seed: 0
