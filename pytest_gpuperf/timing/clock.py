"""The host's clocks. Callers look them up here each time, so that tests can script time."""

import time

now = time.perf_counter
sleep = time.sleep
thread_cpu = time.thread_time
process_cpu = time.process_time
resolution = time.get_clock_info("perf_counter").resolution
