"""From Python to machine code: vector types and instructions, jobs, the CPU table and the compile cache."""
