"""One pytest run in each rank of a job, acting as one."""
