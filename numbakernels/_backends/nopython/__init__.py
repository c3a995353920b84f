"""The implementation of `numbakernels.nopython`. Checks, planning and tasks all run inside the caller's function."""
