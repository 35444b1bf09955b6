"""codeflare-sdk and Juju. Neither is imported until a test asks for it."""
