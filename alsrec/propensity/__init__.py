"""Correction for what users were shown: position bias and inverse-propensity weights."""

from alsrec.propensity._position_bias import PositionBias, estimate_position_bias
from alsrec.propensity._weights import effective_sample_size, inverse_propensity_weights

__all__ = [
    "PositionBias",
    "effective_sample_size",
    "estimate_position_bias",
    "inverse_propensity_weights",
]
