"""What a test holds: the platform, its sandbox, and the objects in it."""
