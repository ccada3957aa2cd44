"""Phone recognition from the frequency bands that a monitor finds reliable."""
