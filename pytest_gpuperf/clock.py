"""The host's clocks. Nothing else in the package reads the time to decide when a loop ends.

Freezers replace ``time``'s functions, and each module-level name that is bound to one. They pass over a partial.
Callers look these up here each time, so that our own tests can script the clocks that measure.
"""

import operator
import time
from functools import partial

now = partial(time.perf_counter)
sleep = partial(time.sleep)
thread_cpu = partial(time.thread_time)
process_cpu = partial(time.process_time)
resolution = time.get_clock_info("perf_counter").resolution
is_perf_counter = partial(operator.is_, time.perf_counter)

# For waiting on other processes.
real_now = partial(time.monotonic)
real_sleep = partial(time.sleep)
real_cpu = partial(time.process_time)
