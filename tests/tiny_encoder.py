"""A random wav2vec2 that runs in no time."""

import pytest
import torch


def write_encoder(folder, units, layers):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        conv_dim=[units] * 7, hidden_size=units, intermediate_size=units, num_attention_heads=2,
        num_hidden_layers=layers, num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2,
    )  # fmt: skip
    transformers.Wav2Vec2Model(config).save_pretrained(folder)
