"""The system of Chen, Villalba, Carmiel and Dehak, with its baselines."""
