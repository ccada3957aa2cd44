"""Whether a recording holds speech, and of one voice only, before any age is given."""
