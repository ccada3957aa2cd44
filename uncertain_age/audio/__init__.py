"""Decoding, channel choice and resampling."""
