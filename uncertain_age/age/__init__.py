"""Age networks: their data, training, inference and scoring."""
