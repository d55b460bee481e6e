# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Pass messages round the cycles and groups of a graph's core until they settle.

The nodes are coloured so that no two of one colour share an edge or a group, and a sweep takes the
colours in turn. Nodes of one colour are independent, so a chunk of them fills the CPU's vectors,
and threads may share them out without changing the result. In its turn a node does this::

    incoming += step * (sum(appearance * message that comes in) - incoming)
    message[j] = log sum_i exp(field[i] + incoming[i] - message back[i] + table[i, j] / appearance)

With a step of 1 that is the update of `_messages.pyx`. Three things make it settle, and soon:

- Damping. A node whose appearances add up to more than 2, such as a hub, would amplify every swing
  of its messages. Its step is less than 1.
- Momentum. Strong edges make messages creep, by equal small changes. So after every few sweeps they
  are extrapolated, by Nesterov's momentum, which restarts from 0 in a chunk whose sweeps turn back.
  Messages can also circle their limit, which momentum feeds and sweeps damp. So whenever they come
  no closer, the extrapolations pause, and the stride from one to the next grows.
- Residuals. A chunk rests until the changes in it and its neighbours add up to the tolerance, so
  the work goes where messages still move.

References
----------
B. O'Donoghue and E. Candès, "Adaptive Restart for Accelerated Gradient Schemes".
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from skcrf.inference.pairwise._by_logs cimport ByLogs
from skcrf.inference.pairwise._messages cimport spend

from functools import partial
from itertools import pairwise

import numpy as np

from skcrf import _simd


cdef extern from "core.h" nogil:
    enum: WIDEST "SKCRF_WIDEST"

    ctypedef struct Core:
        Py_ssize_t n_labels, width, n_slots
        bint is_potts
        const void *exps
        const int64_t *node_slots
        const double *steps
        void *fields
        void *incoming
        const int64_t *reverse
        const int64_t *tables
        void *appearances
        void *unequal
        void *messages
        void *before
        void *after

    ctypedef struct Kernels:
        double (*send_odds)(const Core *, Py_ssize_t, Py_ssize_t, void *) noexcept nogil
        double (*send_rows)(const Core *, Py_ssize_t, Py_ssize_t, void *, Kernels *) noexcept nogil
        double (*alignment)(const Core *, Py_ssize_t, Py_ssize_t) noexcept nogil
        double (*extrapolate)(const Core *, Py_ssize_t, Py_ssize_t, double) noexcept nogil


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "send.h"
    #include "each_isa.h"
    #define SKCRF_SINGLE
    #include "each_isa.h"
    #define SKCRF_KERNELS_FOR(lanes, is_single) \\
        (is_single ? SKCRF_DISPATCH(lanes, kernels_single) : SKCRF_DISPATCH(lanes, kernels))
    """
    Kernels kernels_for "SKCRF_KERNELS_FOR"(int lanes, bint is_single)


cdef enum:
    SINGLE_PATIENCE = 12  # sweeps that bring floats no closer, so that rounding may be the cause
    FIRST_STRIDE = 2  # sweeps from one extrapolation to the next
    PATIENCE = 64  # extrapolations that may bring the messages no closer
    PAUSE = 16  # strides without an extrapolation, after that
    THREAD_WORK = 1 << 16  # slots times labels; less is not worth a thread

ctypedef enum Task:  # for the chunks of one colour
    SEND
    EXTRAPOLATE


cdef class Cycles(ByLogs):
    """Settles the graphs of a batch that suit one layout of `core.py`, one graph at a time."""

    cdef Core core
    cdef list arrays  # It keeps alive what `core` points to.
    cdef Kernels wide, narrow  # for the CPU's widest vectors, and for those that suit a row
    cdef bint is_single, has_odds, has_wide_tables
    cdef const int64_t[::1] chunk_neighbours, neighbours
    # For each chunk: the extrapolations since its momentum restarted, or -1 if it has rested since
    # then; the greatest change in its last turn or extrapolation; and the sum of such changes in it
    # and around it, since it last sent.
    cdef double[::1] streaks, changes, residuals
    cdef double[::1] work
    cdef object map
    cdef Py_ssize_t n_threads, effort
    cdef double tol
    # The graph that is being settled.
    cdef Py_ssize_t graph, first_chunk, stop_chunk
    cdef bint has_groups
    cdef double graph_alignment

    def __init__(self, layout, schedule):
        super().__init__(layout)
        chunks = layout.chunks
        cdef const int64_t[::1] tables = chunks.tables
        n_slots = len(tables)
        self.arrays = []
        self.core = Core(
            n_labels=self.n_labels,
            width=layout.width,
            n_slots=n_slots,
            is_potts=self.batch.is_potts,
            exps=self.address(layout.exps),
            node_slots=&self.node_slots[0],
            steps=<double *>self.address(chunks.steps),
            fields=self.address(layout.fields),
            incoming=self.address(layout.state[n_slots:]),
            reverse=&self.reverse[0],
            tables=<int64_t *>self.address(chunks.tables),
            appearances=self.address(layout.appearances),
            unequal=self.address(layout.unequal),
            messages=self.address(layout.state),
            before=self.address(layout.state.copy()),
            after=self.address(layout.state.copy()),
        )
        self.is_single = layout.is_single
        self.has_odds = layout.has_odds
        self.has_wide_tables = not (self.is_single or layout.unequal.all())
        self.wide = kernels_for(_simd.lanes, self.is_single)
        self.narrow = kernels_for(layout.lanes, self.is_single)
        self.chunk_neighbours = chunks.chunk_neighbours
        self.neighbours = chunks.neighbours
        self.streaks, self.changes = np.zeros((2, len(self.chunk_nodes)))
        self.residuals = np.full(len(self.chunk_nodes), INFINITY)
        # A turn needs two rows for each slot of a chunk, and a few more.
        most_slots = np.diff(chunks.node_slots[chunks.chunk_nodes]).max()
        self.work = np.zeros(2 * (most_slots + WIDEST) * layout.width)
        self.tol, _, self.n_threads, self.map = schedule

    cdef void *address(self, array) except? NULL:
        self.arrays.append(array)
        return <void *><size_t>array.ctypes.data

    def settle(
        self,
        const unsigned char[::1] is_chosen,
        int64_t[::1] sweeps_left,
        unsigned char[::1] has_converged,
    ):
        """Pass messages in the chosen graphs, count down their sweeps, and mark those that settle.

        In single precision it also gives up on a graph whose messages come no closer.
        """
        cdef Py_ssize_t graph
        with nogil:
            for graph in range(is_chosen.shape[0]):
                if is_chosen[graph]:
                    self.select(graph)
                    has_converged[graph] = self.iterate(&sweeps_left[graph])

    cdef void select(self, Py_ssize_t graph) noexcept nogil:
        cdef Py_ssize_t c
        self.graph = graph
        self.first_chunk = self.colour_chunks[self.graph_colours[graph]]
        self.stop_chunk = self.colour_chunks[self.graph_colours[graph + 1]]
        self.has_groups = self.batch.group_offsets[graph + 1] > self.batch.group_offsets[graph]
        if self.has_groups:
            self.random = 0  # So a graph has the same turns in any batch.
            for c in range(self.first_chunk, self.stop_chunk):
                self.send_to_groups(c)

    cdef int iterate(self, int64_t *sweeps_left) except -1 nogil:
        """Sweep until no message changes by more than the tolerance. Return whether that came."""
        cdef Py_ssize_t stride, wait, n_idle, n_extrapolations
        # These are the least changes of a sweep in this run of `PATIENCE` extrapolations, and in
        # the run before it.
        cdef double least, earlier_least, change
        least = earlier_least = INFINITY
        stride = wait = FIRST_STRIDE
        n_idle = n_extrapolations = 0
        while sweeps_left[0] and not (self.is_single and n_idle == SINGLE_PATIENCE):
            sweeps_left[0] -= 1
            if self.has_groups:
                self.shuffle_colours(self.graph)
            change = self.sweep(SEND)
            if change <= self.tol:
                return True
            n_idle = 0 if change < least else n_idle + 1
            least = min(least, change)
            wait -= 1
            if wait:
                continue

            if self.has_groups:
                # The random order of turns would hide the direction in which one chunk is going,
                # so all chunks restart together, by the direction of the whole state.
                self.graph_alignment = self.alignment(self.first_chunk, self.stop_chunk, False)
            self.sweep(EXTRAPOLATE)
            n_extrapolations += 1
            wait = stride
            if n_extrapolations % PATIENCE == 0:
                if least > earlier_least:
                    stride += stride // 2 + 1
                    wait = PAUSE * stride
                    self.streaks[self.first_chunk : self.stop_chunk] = 0
                earlier_least = least
                least = INFINITY
        return False

    cdef double sweep(self, Task task) except -1 nogil:
        """Do a task for every colour, update the residuals, and return the greatest change."""
        cdef Py_ssize_t turn, c, at
        cdef double change, greatest = 0
        for turn in range(self.graph_colours[self.graph], self.graph_colours[self.graph + 1]):
            self.share_out(task, self.colour_order[turn])
        for c in range(self.first_chunk, self.stop_chunk):
            change = self.changes[c]
            for at in range(self.chunk_neighbours[c], self.chunk_neighbours[c + 1]):
                change = max(change, self.changes[self.neighbours[at]])
            self.residuals[c] += change
            greatest = max(greatest, change)
        return greatest

    cdef int share_out(self, Task task, Py_ssize_t colour) except -1 nogil:
        """Do a task for the chunks of one colour, on threads if they are many."""
        cdef Py_ssize_t first = self.colour_chunks[colour]
        cdef Py_ssize_t stop = self.colour_chunks[colour + 1]
        cdef Py_ssize_t work = (self.first_slot(stop) - self.first_slot(first)) * self.n_labels
        cdef Py_ssize_t n_threads = min(self.n_threads, work // THREAD_WORK)
        if n_threads < 2:
            return self.run(task, first, stop, &self.work[0], &self.effort)
        with gil:
            bounds = first + np.arange(n_threads + 1) * (stop - first) // n_threads
            self.map(partial(self.run_on_thread, task), list(pairwise(bounds)))
        return 0

    def run_on_thread(self, Task task, bounds):
        """`run`, with a work space of its own."""
        cdef double[::1] work = np.zeros_like(self.work)
        cdef Py_ssize_t first, stop, effort = 0
        first, stop = bounds
        with nogil:
            self.run(task, first, stop, &work[0], &effort)

    cdef int run(
        self, Task task, Py_ssize_t first, Py_ssize_t stop, double *work, Py_ssize_t *effort
    ) except -1 nogil:
        """Do a task for a range of chunks of one colour."""
        cdef Py_ssize_t second_colour = self.colour_chunks[self.graph_colours[self.graph] + 1]
        cdef Py_ssize_t c, n_slots
        for c in range(first, stop):
            self.changes[c] = 0
            if task == SEND:
                self.send(c, work)
                n_slots = self.first_slot(c + 1) - self.first_slot(c)
                spend(effort, n_slots * self.n_labels * self.n_labels)
            elif self.streaks[c] >= 0:
                self.extrapolate(c, c < second_colour and not self.has_groups)
        return 0

    cdef inline void send(self, Py_ssize_t c, double *work) noexcept nogil:
        """Give a chunk its turn."""
        cdef Py_ssize_t first = self.chunk_nodes[c]
        cdef Py_ssize_t stop = self.chunk_nodes[c + 1]
        cdef double change
        if self.has_groups:
            self.changes[c] = self.send_to_members(c, work)
            self.residuals[c] += self.changes[c]
        if self.residuals[c] > self.tol:
            self.residuals[c] = 0
            self.streaks[c] = max(self.streaks[c], 0)
            if self.has_odds:
                change = self.wide.send_odds(&self.core, first, stop, work)
            else:
                change = self.narrow.send_rows(&self.core, first, stop, work, &self.wide)
                if self.has_wide_tables:
                    change = max(change, self.send_wide(c, work))
            self.changes[c] = max(self.changes[c], change)
        if self.has_groups:
            self.send_to_groups(c)

    cdef double alignment(self, Py_ssize_t first, Py_ssize_t stop, bint nodes_only) noexcept nogil:
        """Return how far the latest sweeps have gone the way of momentum, in a range of chunks."""
        cdef Core *core = &self.core
        cdef double total = self.wide.alignment(core, self.first_row(first), self.first_row(stop))
        if not nodes_only:
            total += self.wide.alignment(core, self.first_slot(first), self.first_slot(stop))
        return total

    cdef void extrapolate(self, Py_ssize_t c, bint sends_first) noexcept nogil:
        """Move a chunk's rows of the state on, or restart its momentum.

        A chunk that `sends_first` in every sweep replaces its messages before any is read, so only
        its nodes' rows are moved.
        """
        cdef double momentum, alignment = self.graph_alignment
        if not self.has_groups:
            alignment = self.alignment(c, c + 1, sends_first)
        self.streaks[c] = self.streaks[c] + 1 if alignment > 0 else 0
        momentum = self.streaks[c] / (self.streaks[c] + 3)
        self.changes[c] = max(
            self.wide.extrapolate(
                &self.core, self.first_slot(c + sends_first), self.first_slot(c + 1), momentum
            ),
            self.wide.extrapolate(&self.core, self.first_row(c), self.first_row(c + 1), momentum),
        )
        if self.has_groups:
            self.send_to_groups(c)
        if self.streaks[c] == 0:
            self.streaks[c] = -1

    cdef inline Py_ssize_t first_row(self, Py_ssize_t chunk) noexcept nogil:
        """Return the row of the state that holds `incoming` for a chunk's first node."""
        return self.core.n_slots + self.chunk_nodes[chunk]
