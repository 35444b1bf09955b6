"""Talking to an API server. Objects stay dicts, and every call has a deadline."""
