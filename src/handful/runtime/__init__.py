"""What a run stands on: memory, threads, progress and the compiler."""
