"""Fast matrix-factorisation recommenders for scikit-learn."""
