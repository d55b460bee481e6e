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
from libc.string cimport memcpy

from skcrf.inference.pairwise._core cimport Chunk, Core, Kernels
from skcrf.inference.pairwise._groups cimport GroupMessages
from skcrf.inference.pairwise._messages cimport spend

from functools import partial
from itertools import pairwise

import numpy as np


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


cdef class Cycles(GroupMessages):
    """Settles a batch, one graph at a time."""

    cdef const int64_t[::1] chunk_neighbours, neighbours
    cdef Kernels wide, narrow  # for the CPU's widest vectors, and for those that suit a row
    cdef object map
    cdef Py_ssize_t n_threads, sweeps_left, effort
    cdef double tol, graph_alignment

    def __init__(self, lanes, graphs, batch):
        super().__init__(lanes, graphs, batch)
        self.chunk_neighbours = graphs.chunks.chunk_neighbours
        self.neighbours = graphs.chunks.neighbours

    def settle(self, schedule, unsigned char[::1] has_converged):
        """Pass messages in the graphs that are not yet marked, and mark those that settle."""
        cdef Py_ssize_t graph, max_sweeps
        self.tol, max_sweeps, self.n_threads, self.map = schedule
        with nogil:
            for graph in range(has_converged.shape[0]):
                if has_converged[graph]:
                    continue
                self.select(graph, self.tol)
                self.sweeps_left = max_sweeps
                has_converged[graph] = self.settle_in_precision()
                if not has_converged[graph] and self.sweeps_left:  # Floats have stalled.
                    self.is_single = False
                    has_converged[graph] = self.settle_in_precision()

    cdef int settle_in_precision(self) except -1 nogil:
        """Sweep in the precision that is chosen, and return whether the messages have settled."""
        self.wide = kernels_for(self.lanes, self.is_single)
        self.narrow = kernels_for(self.row_lanes(self.is_single), self.is_single)
        cdef Py_ssize_t n_bytes = self.load()
        if self.n_memberships:
            self.load_groups()
        memcpy(self.core.before, self.core.messages, n_bytes)
        memcpy(self.core.after, self.core.messages, n_bytes)
        cdef bint has_settled = self.iterate()
        self.store()
        return has_settled

    cdef int iterate(self) except -1 nogil:
        """Sweep until no message changes by more than the tolerance. Return whether that came."""
        cdef Py_ssize_t c, stride, wait, n_idle, n_extrapolations
        # These are the least changes of a sweep in this run of `PATIENCE` extrapolations, and in
        # the run before it.
        cdef double least, earlier_least, change
        least = earlier_least = INFINITY
        stride = wait = FIRST_STRIDE
        n_idle = n_extrapolations = 0
        while self.sweeps_left and not (self.is_single and n_idle == SINGLE_PATIENCE):
            self.sweeps_left -= 1
            if self.n_memberships:
                self.shuffle_colours()
            change = self.sweep(SEND)
            if change <= self.tol:
                return True
            n_idle = 0 if change < least else n_idle + 1
            least = min(least, change)
            wait -= 1
            if wait:
                continue

            if self.n_memberships:
                # The random order of turns would hide the direction in which one chunk is going,
                # so all chunks restart together, by the direction of the whole state.
                self.graph_alignment = self.wide.alignment(
                    &self.core, 0, self.core.n_slots + self.n_nodes + self.n_memberships
                )
            self.sweep(EXTRAPOLATE)
            n_extrapolations += 1
            wait = stride
            if n_extrapolations % PATIENCE == 0:
                if least > earlier_least:
                    stride += stride // 2 + 1
                    wait = PAUSE * stride
                    for c in range(self.n_chunks):
                        self.chunks[c].streak = 0
                earlier_least = least
                least = INFINITY
        return False

    cdef double sweep(self, Task task) except -1 nogil:
        """Do a task for every colour, update the residuals, and return the greatest change."""
        cdef const int64_t *starts = &self.chunk_neighbours[self.first_chunk]
        cdef Py_ssize_t turn, c, at
        cdef double change, greatest = 0
        for turn in range(self.graph_colours[self.graph], self.graph_colours[self.graph + 1]):
            self.share_out(task, self.colour_order[turn])
        for c in range(self.n_chunks):
            change = self.chunks[c].change
            for at in range(starts[c], starts[c + 1]):
                change = max(change, self.chunks[self.neighbours[at]].change)
            self.chunks[c].residual += change
            greatest = max(greatest, change)
        return greatest

    cdef int share_out(self, Task task, Py_ssize_t colour) except -1 nogil:
        """Do a task for the chunks of one colour, on threads if they are many."""
        cdef Py_ssize_t first = self.colour_chunks[colour]
        cdef Py_ssize_t stop = self.colour_chunks[colour + 1]
        cdef Py_ssize_t work = (self.chunk_slots[stop] - self.chunk_slots[first]) * self.n_labels
        cdef Py_ssize_t n_threads = min(self.n_threads, work // THREAD_WORK)
        if n_threads < 2:
            return self.run(task, first, stop, self.work, &self.effort)
        with gil:
            bounds = first + np.arange(n_threads + 1) * (stop - first) // n_threads
            self.map(partial(self.run_on_thread, task), list(pairwise(bounds)))
        return 0

    def run_on_thread(self, Task task, bounds):
        """`run`, with a work space of its own."""
        cdef double[::1] work = np.empty(self.work_size)
        cdef Py_ssize_t first, stop, effort = 0
        first, stop = bounds
        with nogil:
            self.run(task, first, stop, &work[0], &effort)

    cdef int run(
        self, Task task, Py_ssize_t first, Py_ssize_t stop, double *work, Py_ssize_t *effort
    ) except -1 nogil:
        """Do a task for a range of chunks of one colour, which are numbered through the batch."""
        cdef Py_ssize_t c, n_neighbours
        cdef Py_ssize_t second_colour = self.colour_chunks[self.graph_colours[self.graph] + 1]
        cdef Chunk *chunk
        for c in range(first, stop):
            chunk = &self.chunks[c - self.first_chunk]
            chunk.change = 0
            if task == SEND:
                n_neighbours = self.chunk_neighbours[c + 1] - self.chunk_neighbours[c]
                spend(effort, 1 + n_neighbours + self.send(chunk, work))
            elif chunk.streak >= 0:
                self.extrapolate(chunk, c < second_colour and not self.n_memberships)
        return 0

    cdef inline Py_ssize_t send(self, Chunk *chunk, double *work) noexcept nogil:
        """Give a chunk its turn, and return about how many operations that took."""
        cdef Py_ssize_t n_operations = 0
        cdef double change
        if self.n_memberships:
            chunk.change = self.send_to_members(chunk, work)
            chunk.residual += chunk.change
        if chunk.residual > self.tol:
            chunk.residual = 0
            chunk.streak = max(chunk.streak, 0)
            if self.has_odds:
                change = self.wide.send_odds(&self.core, chunk, work)
            else:
                change = self.narrow.send_rows(&self.core, chunk, work, &self.wide)
            chunk.change = max(chunk.change, change)
            n_operations = (chunk.stop_slot - chunk.first_slot) * self.n_labels * self.n_labels
        if self.n_memberships:
            self.send_to_groups(chunk)
            n_operations += 64 * self.n_labels * (1 + self.n_memberships // self.n_chunks)
        return n_operations

    cdef void extrapolate(self, Chunk *chunk, bint sends_first) noexcept nogil:
        """Move a chunk's rows of the state on, or restart its momentum.

        A chunk that `sends_first` in every sweep replaces its messages before any is read, so only
        its nodes' rows are moved.
        """
        cdef Core *core = &self.core
        cdef Py_ssize_t first_slot = chunk.stop_slot if sends_first else chunk.first_slot
        cdef Py_ssize_t first_row = core.n_slots + chunk.first_node
        cdef Py_ssize_t stop_row = core.n_slots + chunk.stop_node
        cdef Py_ssize_t k, node, at, row
        cdef double momentum, alignment = self.graph_alignment
        if not self.n_memberships:
            alignment = self.wide.alignment(core, first_slot, chunk.stop_slot)
            alignment += self.wide.alignment(core, first_row, stop_row)
        chunk.streak = chunk.streak + 1 if alignment > 0 else 0
        momentum = chunk.streak / (chunk.streak + 3.0)
        chunk.change = max(
            self.wide.extrapolate(core, first_slot, chunk.stop_slot, momentum),
            self.wide.extrapolate(core, first_row, stop_row, momentum),
        )
        if self.n_memberships:
            for k in range(chunk.first_node, chunk.stop_node):
                node = self.nodes[k]
                for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
                    row = self.row_of(self.memberships[at])
                    self.narrow.extrapolate(core, row, row + 1, momentum)
            self.send_to_groups(chunk)
        if chunk.streak == 0:
            chunk.streak = -1
