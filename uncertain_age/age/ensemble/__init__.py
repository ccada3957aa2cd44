"""The compact and encoder systems: ensembles whose errors are learnt on held-out speakers."""
