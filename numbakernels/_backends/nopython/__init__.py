"""The operations as compiled code: checks, planning and tasks all run inside the caller's function."""
