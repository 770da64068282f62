"""Arrays in, arrays out. No devices, threads, recordings or Qt."""
