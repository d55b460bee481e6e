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

from libc.math cimport INFINITY, exp, expm1, fabs, log, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from skcrf.inference._kernels cimport check_signals
from skcrf.inference.pairwise._core cimport Kernels, Layout, Pack
from skcrf.inference.pairwise._rows cimport normalize, shift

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


cdef class Cycles(Layout):
    """Settles a batch, one graph at a time."""

    cdef const int64_t[::1] pack_neighbours, neighbours, group_of
    cdef const double[::1] rewards
    cdef double[:, ::1] earlier, later, cavities
    cdef Kernels wide, narrow
    cdef object workers
    cdef Py_ssize_t n_threads, sweeps_left, effort
    cdef double tol

    def __init__(self, int lanes, graphs, passing):
        super().__init__(lanes, graphs, passing)
        self.pack_neighbours = graphs.packing.pack_neighbours
        self.neighbours = graphs.packing.neighbours
        self.group_of, self.rewards = graphs.group_of_seat, passing.rewards
        self.earlier = np.zeros((self.member_offsets.shape[0], self.n))
        self.later, self.cavities = np.empty((2, self.seats.shape[0], self.n))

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
                has_settled[graph] = self.is_single and self.run()
                self.is_single = False
                has_settled[graph] = has_settled[graph] or self.run()
        return settled

    cdef int run(self) except -1 nogil:
        """Sweep in one precision, and return whether the messages have settled."""
        cdef Py_ssize_t k, j, width
        self.wide = kernels_for(self.lanes, self.is_single)
        self.narrow = kernels_for(self.row_lanes(self.is_single), self.is_single)
        self.open()
        width = self.core.width
        for k in range(self.n_nodes if self.n_seats else 0):
            self.add_seats(k)
            for j in range(k * width, (k + 1) * width):
                (<double *>self.core.heard)[j] += self.from_groups[j]
            self.answer_groups(k)
        memcpy(self.core.start, self.core.messages, self.n_bytes)
        memcpy(self.core.previous, self.core.messages, self.n_bytes)
        cdef bint has_settled = self.sweep()
        self.close()
        return has_settled

    cdef int sweep(self) except -1 nogil:
        """Sweep until no message changes by more than the tolerance. Return whether that came."""
        cdef Py_ssize_t stage, p, n_leaps = 0, n_idle = 0, stride = FIRST_STRIDE, wait = stride
        cdef double largest, least = INFINITY, earlier = INFINITY
        while self.sweeps_left and not (self.is_single and n_idle == SINGLE_PATIENCE):
            self.sweeps_left -= 1
            self.add_up_groups()
            for stage in range(self.graph_stages[self.graph], self.graph_stages[self.graph + 1]):
                self.share_out(stage, False)
            largest = 0
            for p in range(self.n_packs):
                largest = max(largest, self.packs[p].change)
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
        cdef Py_ssize_t p, at, k
        cdef Pack *pack
        cdef double change
        for p in range(first, stop):
            pack = &self.packs[p]
            change, pack.change = pack.change, 0
            for at in range(starts[p], starts[p + 1]):
                change = max(change, self.packs[self.neighbours[at]].change)
            for k in range(pack.first_node, pack.stop_node if self.n_seats else 0):
                pack.change = max(pack.change, self.hear_groups(k, work))
                effort[0] += 64 * self.n * self.core_degree[self.nodes[k]]
            pack.news += max(change, pack.change)
            effort[0] += 1 + starts[p + 1] - starts[p]
            if pack.news > self.tol:
                pack.news, pack.run = 0, max(pack.run, 0)
                if self.has_odds:
                    change = self.wide.send_odds(&self.core, pack, work, &self.wide)
                else:
                    change = self.narrow.send_rows(&self.core, pack, work, &self.wide)
                pack.change = max(pack.change, change)
                effort[0] += (pack.stop_slot - pack.first_slot) * self.n * self.n
            for k in range(pack.first_node, pack.stop_node if self.n_seats else 0):
                self.answer_groups(k)
            if effort[0] > SIGNAL_WORK:
                effort[0] = 0
                check_signals()
        return 0

    cdef int leap_all(self) except -1 nogil:
        """Let the packs leap, and tell their neighbours."""
        cdef const int64_t *starts = &self.pack_neighbours[self.first_pack]
        cdef Py_ssize_t stage, p, at
        for stage in range(self.graph_stages[self.graph], self.graph_stages[self.graph + 1]):
            self.share_out(stage, True)
        for p in range(self.n_packs):
            self.packs[p].news += self.packs[p].leap
            for at in range(starts[p], starts[p + 1]):
                self.packs[p].news += self.packs[self.neighbours[at]].leap
        return 0

    cdef int leap(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t second = self.stage_packs[self.graph_stages[self.graph] + 1], p
        for p in range(first, stop):
            self.packs[p].leap = 0
            if self.packs[p].run >= 0:
                self.packs[p].leap = self.leap_pack(&self.packs[p], self.first_pack + p < second)
        return 0

    cdef double leap_pack(self, Pack *pack, bint is_early) noexcept nogil:
        """The messages of the first colour, which `is_early`, are sent anew before any is read."""
        cdef Py_ssize_t first_slot = pack.stop_slot if is_early else pack.first_slot, k, at, row
        cdef Py_ssize_t first = self.core.n_slots + pack.first_node
        cdef Py_ssize_t stop = self.core.n_slots + pack.stop_node
        cdef double alignment = self.wide.align(&self.core, first_slot, pack.stop_slot)
        alignment += self.wide.align(&self.core, first, stop)
        pack.run = pack.run + 1 if alignment > 0 else 0
        cdef double momentum = pack.run / (pack.run + 3.0)
        cdef double length = self.wide.leap(&self.core, first_slot, pack.stop_slot, momentum)
        length = max(length, self.wide.leap(&self.core, first, stop, momentum))
        for k in range(pack.first_node, pack.stop_node if self.n_seats else 0):
            for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
                row = self.core.n_slots + self.n_nodes + self.seats[at] - self.first_seat
                self.narrow.leap(&self.core, row, row + 1, momentum)
            self.answer_groups(k)
        if pack.run == 0:
            pack.run = -1
        return length

    cdef void add_up_groups(self) noexcept nogil:
        """Sum the cavities of the members that come after each one, in this sweep."""
        cdef Py_ssize_t group, seat, stop, j
        for group in range(self.group_offsets[self.graph], self.group_offsets[self.graph + 1]):
            stop = self.member_offsets[group + 1]
            for j in range(self.n):
                self.earlier[group, j] = self.later[stop - 1, j] = 0
            for seat in range(stop - 1, self.member_offsets[group], -1):
                for j in range(self.n):
                    self.later[seat - 1, j] = self.later[seat, j] + self.cavities[seat, j]

    cdef double hear_groups(self, Py_ssize_t k, double *new) noexcept nogil:
        """Find the messages from a node's groups, and return their greatest change.

        message[j] = log(1 - P[j] + P[j] * exp(reward[j] / appearance)), where P[j] is the chance
        that all other members have label j. Running sums of log P make the cost linear.
        """
        cdef Py_ssize_t at, seat, j
        cdef double agree, differ, change = 0
        for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
            seat = self.seats[at]
            for j in range(self.n):
                agree = self.earlier[self.group_of[seat], j] + self.later[seat, j]
                differ = log(max(-expm1(agree), 1e-300))
                agree += self.rewards[j] / self.seat_appearance[seat]
                new[j] = max(agree, differ) + log1p(exp(-fabs(agree - differ)))
            shift(new, self.n)
            for j in range(self.n):
                change = max(change, fabs(new[j] - self.to_seat(seat)[j]) / (1 - new[j]))
                self.to_seat(seat)[j] = new[j]
        self.add_seats(k)
        return change

    cdef void add_seats(self, Py_ssize_t k) noexcept nogil:
        cdef double *total = self.from_groups + k * self.core.width
        cdef Py_ssize_t at, j
        memset(total, 0, 8 * self.core.width)
        for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
            for j in range(self.n):
                total[j] += self.seat_appearance[self.seats[at]] * self.to_seat(self.seats[at])[j]

    cdef void answer_groups(self, Py_ssize_t k) noexcept nogil:
        """Tell each of a node's groups its log probabilities without that group's message."""
        cdef const double *field = <double *>self.core.fields + k * self.core.width
        cdef const double *heard = <double *>self.core.heard + k * self.core.width
        cdef Py_ssize_t at, seat, j
        for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
            seat = self.seats[at]
            for j in range(self.n):
                self.cavities[seat, j] = field[j] + heard[j] - self.to_seat(seat)[j]
            normalize(&self.cavities[seat, 0], self.n)
            for j in range(self.n):
                self.earlier[self.group_of[seat], j] += self.cavities[seat, j]
