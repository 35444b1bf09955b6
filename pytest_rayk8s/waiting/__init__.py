"""The wait, as a state machine over verdicts and a clock, and what feeds it: a cluster or a recording."""
