# The system of Chen, Villalba, Carmiel and Dehak. docs/methods.md says which choices are ours.
features:  # Kaldi option files, beside this one
  mfcc: mfcc.conf
  pitch: pitch.conf
  delta: delta.conf
  cmvn: cmvn.conf
  vad: vad.conf
network:
  lstm_layers: 2
  lstm_units: 256
  dense_units: 512  # then half as many
  dropout: 0.3
training:
  epochs: 4
  learning_rate: 0.002  # the peak, after a warm-up and before a cosine decay
  chunk_frames: 500  # 5 s
  batch_frames: 4000  # on average
  loss_stride: 4  # the loss is taken on every fourth frame
  validation_share: 0.1  # of the training speakers
  seed: 0
