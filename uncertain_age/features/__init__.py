"""Kaldi's MFCC, pitch, deltas, sliding CMVN and energy VAD."""
