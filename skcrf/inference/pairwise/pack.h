/* What `send.h` works on. `_core.pyx` lays it out, and `_cycles.pyx` describes the method. */
#ifndef SKCRF_PACK_H
#define SKCRF_PACK_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define SKCRF_FETCH(address) __builtin_prefetch(address)
#else
#define SKCRF_FETCH(address) (void)(address)
#endif

#define SKCRF_WIDEST 16 /* floats in a vector; a pack's slots are a multiple of it */

/* Products cannot underflow with a table whose entries are within this of each other. */
#define SKCRF_SAFE_SPREAD 330
#define SKCRF_SAFE_SPREAD_SINGLE 32

/* The cycles of one graph. A void pointer is to doubles or to floats. A row has `width` of them: a
 * score for each label and then padding, or with two labels just the log odds. */
typedef struct {
    ptrdiff_t n_labels, width, n_slots;
    int is_potts;
    const double *logs; /* the tables, as `Passing` has them */
    const void *turned; /* the exponential of each table, followed by its transpose */
    /* For each node: */
    const int64_t *degrees;
    double *gains;
    void *fields, *heard, *from_groups; /* rows */
    /* For each slot, which holds the message that a node sends along an edge: */
    const int64_t *reverse; /* the slot of the message that comes the other way */
    int64_t *tables;        /* twice the table's number, plus 1 if the edge's second node sends */
    void *shares;           /* the edge's appearance */
    void *bonds;            /* exp(-Potts score), or 0 if the table's spread is not safe */
    void *messages;         /* rows; the graph's state begins with them */
    void *start, *previous; /* the state just after the last leap, and just before it */
} Core;

/* Nodes that share no edge or group, and so may send at once. */
typedef struct {
    ptrdiff_t first_node, stop_node, first_slot, stop_slot;
    ptrdiff_t run; /* of leaps that went one way, or -1 if it has rested since the last */
    double change; /* the greatest in its last turn or leap, relative to what changed */
    double news;   /* the sum of such changes around it, since it last sent */
} Pack;

/* One precision on one instruction set. */
typedef struct Kernels {
    double (*send_odds)(const Core *, const Pack *, void *work, const struct Kernels *wide);
    double (*send_rows)(const Core *, const Pack *, void *work, const struct Kernels *wide);
    double (*align)(const Core *, ptrdiff_t first, ptrdiff_t stop);
    double (*leap)(const Core *, ptrdiff_t first, ptrdiff_t stop, double momentum);
    void (*exponentiate)(const void *logs, void *exps, ptrdiff_t size);
    double (*replace)(void *messages, const void *logs, void *ratios, ptrdiff_t size);
} Kernels;

static inline double table_entry(const Core *core, int64_t table, ptrdiff_t i, ptrdiff_t j) {
    ptrdiff_t n = core->n_labels;
    if (core->is_potts) return core->logs[table / 2 * 2 + (i == j)];
    return core->logs[table / 2 * n * n + (table & 1 ? j * n + i : i * n + j)];
}

#endif
