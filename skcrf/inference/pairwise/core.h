/* What `send.h` works on. `_core.pyx` lays it out, `_cycles.pyx` describes the method, and
 * `graphs.py` says what the core, a chunk and a slot are. */
#ifndef SKCRF_CORE_H
#define SKCRF_CORE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define SKCRF_WIDEST 16 /* floats in a vector; a chunk's slots are a multiple of it */

/* Products cannot underflow with a table whose entries are within this of each other. */
#define SKCRF_SAFE_SPREAD 330
#define SKCRF_SAFE_SPREAD_SINGLE 32

/* The core of one graph. A void pointer is to doubles or to floats. A row has `width` of them: a
 * score for each label and then padding, or with two labels just the log odds.
 *
 * The state is all that momentum moves. It is one array of rows, which starts at `messages`: the
 * message of each slot, then `incoming` for each node, then the message to each membership. */
typedef struct {
    ptrdiff_t n_labels, width, n_slots;
    int is_potts;
    const void *exps; /* the exponential of each table, followed by its transpose */
    /* For a table whose spread is not safe: the `Messages`, and the function of `_messages.pyx`. */
    void *batch;
    void (*send_by_logs)(void *batch, ptrdiff_t table, const void *cavity, void *message);

    /* For each node: */
    const int64_t *degrees; /* its number of slots */
    double *steps;          /* the share of the way to its new value that `incoming` goes */
    void *fields;           /* a row: its unary scores, plus the messages from its trees */
    void *incoming;         /* a row: the damped sum of appearance * message within the core */
    void *from_groups;      /* a row: the groups' part of that sum, undamped; NULL without groups */

    /* For each slot: */
    const int64_t *reverse; /* the slot of the message that comes the other way */
    int64_t *tables;        /* twice the table's number, plus 1 if the edge's second node sends */
    void *appearances;
    /* 0 if the table's spread is not safe. Otherwise exp(-Potts score / appearance), which is the
     * weight of unequal labels beside that of equal ones, or 1 if there is no Potts score. */
    void *unequal;
    void *messages; /* rows */

    void *before, *after; /* the state just before the last extrapolation, and just after it */
} Core;

/* Nodes that share no edge or group, and so may send at once. */
typedef struct {
    ptrdiff_t first_node, stop_node, first_slot, stop_slot;
    /* The extrapolations since its momentum restarted, or -1 if it has rested since then. */
    ptrdiff_t streak;
    double change;   /* the greatest in its last turn or extrapolation, relative to what changed */
    double residual; /* the sum of such changes in it and around it, since it last sent */
} Chunk;

/* The functions of `send.h` for one precision on one instruction set. */
typedef struct Kernels {
    double (*send_odds)(const Core *, const Chunk *, void *work);
    double (*send_rows)(const Core *, const Chunk *, void *work, const struct Kernels *wide);
    double (*alignment)(const Core *, ptrdiff_t first, ptrdiff_t stop);
    double (*extrapolate)(const Core *, ptrdiff_t first, ptrdiff_t stop, double momentum);
    void (*exponentiate)(const void *logs, void *exps, ptrdiff_t size);
    double (*replace)(void *messages, const void *logs, void *ratios, ptrdiff_t size);
} Kernels;

#endif
