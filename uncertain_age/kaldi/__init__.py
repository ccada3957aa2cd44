"""Kaldi's file formats: tables, archives, option files and data directories."""
