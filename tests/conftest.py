import os
import signal

# SciPy reads this on import, and check_estimator skips a check without it.
os.environ["SCIPY_ARRAY_API"] = "1"

# A background job starts with Ctrl-C ignored, and the tests that interrupt a fit would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
