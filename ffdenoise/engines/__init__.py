"""What runs a network: torch on any device, and ncnn on the CPU with the compiler that feeds it."""
