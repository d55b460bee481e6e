/* What `send.h` works on. `core.py` lays it out, `_cycles.pyx` describes the method, and
 * `graphs.py` says what the core, a chunk and a slot are. */
#ifndef SKCRF_CORE_H
#define SKCRF_CORE_H

#include <stddef.h>
#include <stdint.h>

#define SKCRF_WIDEST 16 /* floats in a vector */

/* The cores of a batch. A void pointer is to doubles or to floats. A row has `width` of them: a
 * score for each label and then padding, or with two labels just the log odds.
 *
 * The state is all that momentum moves. It is one array of rows, which starts at `messages`: the
 * message of each slot, and then `incoming` for each node. */
typedef struct {
    ptrdiff_t n_labels, width, n_slots;
    int is_potts;
    const void *exps; /* the exponential of each table, followed by its transpose */

    /* For each node: */
    const int64_t *node_slots; /* where its slots start */
    const double *steps;       /* the share of the way to its new value that `incoming` goes */
    void *fields;              /* a row: its unary scores, plus the messages of trees */
    void *incoming;            /* a row: the damped sum of appearance * message within the core */

    /* For each slot: */
    const int64_t *reverse, *tables; /* as in `Chunks` */
    void *appearances;
    /* exp(-Potts score / appearance), which is the weight of unequal labels beside that of equal
     * ones, or 1 if there is no Potts score. It is 0 for the message of a group or of a wide table,
     * which `send.h` leaves to `_by_logs.pyx`. */
    void *unequal;
    void *messages; /* rows */

    void *before, *after; /* the state just before the last extrapolation, and just after it */
} Core;

/* The functions of `send.h` for one precision on one instruction set. */
typedef struct Kernels {
    double (*send_odds)(const Core *, ptrdiff_t first_node, ptrdiff_t stop_node, void *work);
    double (*send_rows)(const Core *, ptrdiff_t first_node, ptrdiff_t stop_node, void *work,
                        const struct Kernels *wide);
    double (*alignment)(const Core *, ptrdiff_t first, ptrdiff_t stop);
    double (*extrapolate)(const Core *, ptrdiff_t first, ptrdiff_t stop, double momentum);
    void (*exponentiate)(void *cavities, ptrdiff_t size);
    double (*replace)(void *messages, void *ratios, ptrdiff_t size);
} Kernels;

#endif
