"""One module for each request. Its `run(job, request)` does the work and returns the result."""
