"""The alternating loop, its objectives and its priors."""
