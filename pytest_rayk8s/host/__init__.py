"""This machine: its cache, its programs and the processes that we start on it."""
