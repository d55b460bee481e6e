# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
"""A window on the table of a clique, which is never held whole.

The table has an axis for each variable of the clique. The first `n_own` axes make its rows, and
the others its columns. It is the sum of some *terms*: tables on a few of those axes each.

A tile is `width` neighbouring columns. It spans the axes of the rows, and the last axes of the
columns, from `first_inner` on. The axes between are the outer ones, and have one state in a tile.
So cell i of a tile takes from term t the entry

    terms[t].values[terms[t].place + cells[t, i]]

in which `cells` is the same for all tiles, and only `place` changes from one tile to the next.
"""

from cpython.mem cimport PyMem_RawMalloc
from libc.string cimport memset

ctypedef Py_ssize_t Index

cdef enum:
    PADDING = 8  # numbers after the scores, so that the widest vector stays within them

ctypedef struct Term:
    const double *values
    Index place  # where the tile starts in them

ctypedef struct Tile:  # It heads the allocation that holds its arrays.
    Index n_bytes, n_terms, n_rows, width, n_cells, n_own, first_inner
    double *scores  # (width, n_rows)
    double *peaks  # (width,) the largest score of each column
    double *totals  # (width,) the sum of each column's weights
    double *row_sums  # (n_rows,) for the caller to add to; they start at 0
    Term *terms
    Index *cells  # (n_terms, n_cells)
    Index *lengths  # (n_axes,)
    Index *outer_states  # (n_axes,)
    Index *strides  # (n_axes, n_terms), and 0 where a term lacks the axis


cdef inline void *allocate(Index n_bytes) except NULL nogil:
    memory = PyMem_RawMalloc(n_bytes)
    if not memory:
        with gil:
            raise MemoryError
    return memory


cdef inline Tile *new_tile(
    Index n_terms, Index n_rows, Index n_axes, Index width
) except NULL nogil:
    """Allocate a tile at the first column. The caller describes its axes and its terms."""
    n_cells = n_rows * width
    n_reals = n_cells + PADDING + 2 * width + n_rows
    n_indices = n_terms * (2 + n_cells + n_axes) + 2 * n_axes
    n_bytes = sizeof(Tile) + 8 * (n_reals + n_indices)
    tile = <Tile *>allocate(n_bytes)
    tile.n_bytes = n_bytes
    tile.n_terms = n_terms
    tile.n_rows = n_rows
    tile.width = width
    tile.n_cells = n_cells
    tile.scores = <double *>(tile + 1)
    tile.peaks = tile.scores + n_cells + PADDING
    tile.totals = tile.peaks + width
    tile.row_sums = tile.totals + width
    tile.terms = <Term *>(tile.row_sums + n_rows)
    tile.cells = <Index *>(tile.terms + n_terms)
    tile.lengths = tile.cells + n_terms * n_cells
    tile.outer_states = tile.lengths + n_axes
    tile.strides = tile.outer_states + n_axes
    memset(tile.row_sums, 0, n_rows * sizeof(double))
    memset(tile.outer_states, 0, (1 + n_terms) * n_axes * sizeof(Index))  # and the strides
    return tile


cdef inline Index add_axis(Index *cells, Index n_done, Index length, Index stride) noexcept nogil:
    """Give the first `n_done` cells one more axis, which changes slowest. Return their count."""
    for state in range(1, length):
        for cell in range(n_done):
            cells[state * n_done + cell] = cells[cell] + state * stride
    return n_done * length


cdef inline void add_terms(Tile *tile) noexcept nogil:
    """Make `scores` the sum of the terms."""
    n_cells = tile.n_cells
    scores = tile.scores
    memset(scores, 0, (n_cells + PADDING) * sizeof(double))
    for t in range(0, tile.n_terms, 2):  # Two terms at a time halve the stores.
        values = tile.terms[t].values + tile.terms[t].place
        cells = tile.cells + t * n_cells
        if t + 1 == tile.n_terms:
            for cell in range(n_cells):
                scores[cell] += values[cells[cell]]
        else:
            others = tile.terms[t + 1].values + tile.terms[t + 1].place
            for cell in range(n_cells):
                scores[cell] += values[cells[cell]] + others[cells[n_cells + cell]]


cdef inline void advance(Tile *tile) noexcept nogil:
    """Go to the next tile, as an odometer does. After the last comes the first."""
    for axis in reversed(range(tile.n_own, tile.first_inner)):
        if tile.outer_states[axis] + 1 < tile.lengths[axis]:
            move(tile, axis, 1)
            break
        move(tile, axis, -tile.outer_states[axis])


cdef inline void move_to(Tile *tile, Index column) noexcept nogil:
    """Go to a column, with a tile that is one column wide."""
    for axis in reversed(range(tile.n_own, tile.first_inner)):
        move(tile, axis, column % tile.lengths[axis] - tile.outer_states[axis])
        column //= tile.lengths[axis]


cdef inline void move(Tile *tile, Index axis, Index step) noexcept nogil:
    tile.outer_states[axis] += step
    for t in range(tile.n_terms):
        tile.terms[t].place += step * tile.strides[axis * tile.n_terms + t]
