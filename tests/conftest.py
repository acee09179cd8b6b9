import os

# SciPy reads this on import, and check_estimator skips a check without it.
os.environ["SCIPY_ARRAY_API"] = "1"
