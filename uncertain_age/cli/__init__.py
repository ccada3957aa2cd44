"""Argument handling and job launching. Heavy imports wait until a command runs."""
