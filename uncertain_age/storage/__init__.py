"""Files that survive a kill: atomic writes, locks, stage stamps and model folders."""
