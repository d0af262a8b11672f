import os

# No folder can be made there, so every test runs the compiler, and none touches the user's cache.
os.environ["TANJIT_CACHE_DIR"] = os.environ.get("TANJIT_TEST_CACHE_DIR", os.devnull)

import tanjit.errors

tanjit.errors.REPORT_FAULTS = False
