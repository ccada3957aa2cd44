"""Time-delay networks that train in torch and run in NumPy, from one definition."""
