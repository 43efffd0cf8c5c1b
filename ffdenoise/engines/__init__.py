"""What runs a network: torch on any device, and our own engine on the CPU with the tracer that feeds it."""
