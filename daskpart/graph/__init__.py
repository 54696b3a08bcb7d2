"""Types and ID spaces. Imports NumPy only."""
