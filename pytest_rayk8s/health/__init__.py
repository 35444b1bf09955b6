"""Pure verdicts: objects and remembered facts go in, a verdict comes out. Nothing here does I/O."""
