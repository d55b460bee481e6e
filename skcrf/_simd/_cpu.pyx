cdef extern from "dispatch.h":
    int cpu_lanes()


def widest_lanes():
    """Return the doubles per vector of the widest instruction set that this CPU runs."""
    return cpu_lanes()
