# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Pass messages round the cycles and groups of a graph until they settle.

The nodes are coloured so that no two of one colour share an edge or a group, and a sweep takes the
colours in turn. Nodes of one colour are independent, so a pack of them fills the CPU's vectors, and
threads may share them out without changing the result. In its turn a node does this::

    heard += gain * (sum(appearance * message that comes in) - heard)
    message[j] = log sum_i exp(unary[i] + heard[i] - message back[i] + table[i, j] / appearance)

Three things make that settle, and soon:

- A node whose appearances add up to more than 2, such as a hub, would amplify every swing of its
  messages. Its gain is less than 1.
- Strong edges make messages creep, by equal small steps. So after every few sweeps they leap on, by
  Nesterov's momentum, which starts again from 0 in a pack whose sweeps turn back. Messages also
  circle, which leaps feed and sweeps damp, so whenever they come no closer the leaps pause, and
  the stride from leap to leap grows.
- A pack rests until the changes in its neighbours add up to the tolerance, so the work goes where
  messages still move.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from skcrf.inference._kernels cimport check_signals
from skcrf.inference.pairwise._core cimport Kernels, Pack
from skcrf.inference.pairwise._groups cimport Groups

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
    FIRST_STRIDE = 2  # sweeps
    PATIENCE = 64  # leaps that may bring the messages no closer
    PAUSE = 16  # strides without a leap, after that
    THREAD_WORK = 1 << 16  # slots times labels; less is not worth a thread
    SIGNAL_WORK = 1 << 24


cdef class Cycles(Groups):
    """Settles a batch, one graph at a time."""

    cdef const int64_t[::1] pack_neighbours, neighbours
    cdef Kernels wide, narrow
    cdef object workers
    cdef Py_ssize_t n_threads, sweeps_left, effort
    cdef double tol, alignment

    def __init__(self, int lanes, graphs, passing):
        super().__init__(lanes, graphs, passing)
        self.pack_neighbours = graphs.packing.pack_neighbours
        self.neighbours = graphs.packing.neighbours

    def settle(self, skipped, double tol, Py_ssize_t max_sweeps, workers):
        """Return which graphs have settled, or were `skipped`."""
        settled = skipped.copy()
        cdef unsigned char[::1] has_settled = settled.view(np.uint8)
        cdef Py_ssize_t graph
        self.tol, self.workers, self.n_threads = tol, workers, workers.n_threads if workers else 1
        with nogil:
            for graph in range(has_settled.shape[0]):
                if has_settled[graph]:
                    continue
                self.choose(graph, tol)
                self.sweeps_left = max_sweeps
                has_settled[graph] = self.run()
                if not has_settled[graph] and self.sweeps_left:  # Floats have stalled.
                    self.is_single = False
                    has_settled[graph] = self.run()
        return settled

    cdef int run(self) except -1 nogil:
        """Sweep in one precision, and return whether the messages have settled."""
        self.wide = kernels_for(self.lanes, self.is_single)
        self.narrow = kernels_for(self.row_lanes(self.is_single), self.is_single)
        self.open()
        if self.n_seats:
            self.open_groups()
        memcpy(self.core.start, self.core.messages, self.n_bytes)
        memcpy(self.core.previous, self.core.messages, self.n_bytes)
        cdef bint has_settled = self.sweep()
        self.close()
        return has_settled

    cdef int sweep(self) except -1 nogil:
        """Sweep until no message changes by more than the tolerance. Return whether that came."""
        cdef Py_ssize_t turn, p, n_leaps = 0, n_idle = 0, stride = FIRST_STRIDE, wait = stride
        cdef double largest, least = INFINITY, earlier = INFINITY
        while self.sweeps_left and not (self.is_single and n_idle == SINGLE_PATIENCE):
            self.sweeps_left -= 1
            if self.n_seats:
                self.draw_turns()
            for turn in range(self.graph_stages[self.graph], self.graph_stages[self.graph + 1]):
                self.share_out(self.turns[turn], False)
            largest = self.spread_news()
            if largest <= self.tol:
                return True
            n_idle = 0 if largest < least else n_idle + 1
            least, wait = min(least, largest), wait - 1
            if wait == 0:
                self.leap_all()
                n_leaps, wait = n_leaps + 1, stride
                if n_leaps % PATIENCE == 0:
                    if least > earlier:
                        stride += stride // 2 + 1
                        wait = PAUSE * stride
                        for p in range(self.n_packs):
                            self.packs[p].run = 0
                    earlier, least = least, INFINITY
        return False

    cdef int leap_all(self) except -1 nogil:
        cdef Py_ssize_t stage, n_rows = self.core.n_slots + self.n_nodes + self.n_seats
        if self.n_seats:  # The random turns would hide a pack's way, so the whole graph's counts.
            self.alignment = self.wide.align(&self.core, 0, n_rows)
        for stage in range(self.graph_stages[self.graph], self.graph_stages[self.graph + 1]):
            self.share_out(stage, True)
        self.spread_news()
        return 0

    cdef double spread_news(self) noexcept nogil:
        """Tell each pack of the greatest change around it, and return the greatest of all."""
        cdef const int64_t *starts = &self.pack_neighbours[self.first_pack]
        cdef Py_ssize_t p, at
        cdef double change, largest = 0
        for p in range(self.n_packs):
            change = self.packs[p].change
            for at in range(starts[p], starts[p + 1]):
                change = max(change, self.packs[self.neighbours[at]].change)
            self.packs[p].news += change
            largest = max(largest, change)
        return largest

    cdef int share_out(self, Py_ssize_t stage, bint is_leap) except -1 nogil:
        """Let the packs of one colour send or leap, on threads if they are many."""
        cdef Py_ssize_t first = self.stage_packs[stage], stop = self.stage_packs[stage + 1]
        cdef Py_ssize_t work = (self.pack_slots[stop] - self.pack_slots[first]) * self.n
        cdef Py_ssize_t n_parts = min(self.n_threads, work // THREAD_WORK)
        first, stop = first - self.first_pack, stop - self.first_pack
        if n_parts < 2:
            if is_leap:
                return self.leap(first, stop)
            return self.send(first, stop, self.work, &self.effort)
        with gil:
            bounds = first + np.arange(n_parts + 1) * (stop - first) // n_parts
            task = self.leap_part if is_leap else self.send_part
            self.workers.map(task, list(pairwise(bounds)))
        return 0

    def leap_part(self, packs):
        cdef Py_ssize_t first = packs[0], stop = packs[1]
        with nogil:
            self.leap(first, stop)

    def send_part(self, packs):
        cdef double[::1] work = np.empty(self.work_size)
        cdef Py_ssize_t first = packs[0], stop = packs[1], effort = 0
        with nogil:
            self.send(first, stop, &work[0], &effort)

    cdef int send(
        self, Py_ssize_t first, Py_ssize_t stop, double *work, Py_ssize_t *effort
    ) except -1 nogil:
        """Give a turn to some packs of one colour."""
        cdef const int64_t *starts = &self.pack_neighbours[self.first_pack]
        cdef Py_ssize_t p
        cdef Pack *pack
        cdef double change
        for p in range(first, stop):
            pack = &self.packs[p]
            pack.change = self.hear_groups(pack, work) if self.n_seats else 0
            pack.news += pack.change
            effort[0] += 1 + starts[p + 1] - starts[p]
            if pack.news > self.tol:
                pack.news, pack.run = 0, max(pack.run, 0)
                if self.has_odds:
                    change = self.wide.send_odds(&self.core, pack, work, &self.wide)
                else:
                    change = self.narrow.send_rows(&self.core, pack, work, &self.wide)
                pack.change = max(pack.change, change)
                effort[0] += (pack.stop_slot - pack.first_slot) * self.n * self.n
            if self.n_seats:
                self.answer_groups(pack)
                self.pass_turn(pack)
                effort[0] += 64 * self.n * (1 + self.n_seats // self.n_packs)
            if effort[0] > SIGNAL_WORK:
                effort[0] = 0
                check_signals()
        return 0

    cdef int leap(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t second = self.stage_packs[self.graph_stages[self.graph] + 1], p
        cdef bint is_early
        for p in range(first, stop):
            is_early = self.first_pack + p < second and not self.n_seats
            self.packs[p].change = 0
            if self.packs[p].run >= 0:
                self.packs[p].change = self.leap_pack(&self.packs[p], is_early)
        return 0

    cdef double leap_pack(self, Pack *pack, bint is_early) noexcept nogil:
        """The messages of the first colour, which `is_early`, are sent anew before any is read."""
        cdef Py_ssize_t first_slot = pack.stop_slot if is_early else pack.first_slot, k, at, row
        cdef Py_ssize_t first = self.core.n_slots + pack.first_node
        cdef Py_ssize_t stop = self.core.n_slots + pack.stop_node
        cdef double alignment = self.alignment
        if not self.n_seats:
            alignment = self.wide.align(&self.core, first_slot, pack.stop_slot)
            alignment += self.wide.align(&self.core, first, stop)
        pack.run = pack.run + 1 if alignment > 0 else 0
        cdef double momentum = pack.run / (pack.run + 3.0)
        cdef double length = self.wide.leap(&self.core, first_slot, pack.stop_slot, momentum)
        length = max(length, self.wide.leap(&self.core, first, stop, momentum))
        for k in range(pack.first_node, pack.stop_node if self.n_seats else 0):
            for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
                row = self.core.n_slots + self.n_nodes + self.seats[at] - self.first_seat
                self.narrow.leap(&self.core, row, row + 1, momentum)
        if self.n_seats:
            self.answer_groups(pack)
        if pack.run == 0:
            pack.run = -1
        return length
