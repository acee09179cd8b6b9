"""Matrices and id tables in, one checked sparse form out."""
