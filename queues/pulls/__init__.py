"""Pull requests: how they come in, what the forge must say of them, and what they are told."""
