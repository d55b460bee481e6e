/* The arithmetic of one turn of a chunk, and of momentum. `_cycles.pyx` gives the equations, and
 * `core.h` the arrays. `each_isa.h` compiles this for each precision and instruction set.
 *
 * A turn has several stages, and each is a loop over all the chunk's slots. The rounds of such a
 * loop do not wait for each other, so the CPU overlaps them. */

#include "log.h"

INLINE vec ISA(vabs)(vec x) { return vmax(x, -x); }

/* Return the size of a change to a value: absolute for a small value, and relative for a large. */
INLINE vec ISA(relative)(vec change, vec value) {
    return ISA(vabs)(change) / (1 + ISA(vabs)(value));
}

/* Return the sum of the lanes, in each of them. */
INLINE vec ISA(total)(vec x) {
#if LANES > 1
    for (int round = 1; round < LANES; round *= 2)
        x = SHUFFLE(x, x, ZIP_LOW) + SHUFFLE(x, x, ZIP_HIGH);
#endif
    return x;
}

/* Return exp(x), or a floor. Beside a table of a safe spread, a cavity below it adds nothing. */
INLINE vec ISA(floored_exp)(vec x) { return normal_exp(vmax(x, splat(BY_PRECISION(-54, -370)))); }

/* Exponentiate cavities. The ceiling keeps them finite under messages that are far from settled. */
static void ISA(exponentiate)(void *cavities, ptrdiff_t size) {
    vec ceiling = splat(BY_PRECISION(60, 600));
    for (real *at = cavities; at < (real *)cavities + size; at += LANES)
        AT(at) = ISA(floored_exp)(vmin(AT(at), ceiling));
}

/* Replace messages by log(ratios), but not where the ratio is 0. Return the greatest change. */
static double ISA(replace)(void *messages, void *ratios, ptrdiff_t size) {
    vec change = splat(0);
    for (ptrdiff_t at = 0; at < size; at += LANES) {
        int n = lanes_before(size, at);
        vec ratio = load_part((real *)ratios + at, n);
        vec old = load_part((real *)messages + at, n);
        vec message = WHERE(ratio > 0, ISA(vlog)(ratio), old);
        change = vmax(change, ISA(relative)(message - old, message));
        store_part((real *)messages + at, message, n);
    }
    return lane_max(change);
}

/* Give a chunk its turn where each row is one log odds, and return the greatest change. That counts
 * the lag of a damped node's `incoming`, which has yet to reach its messages.
 *
 * With two labels and u = `unequal`, a cavity of log odds z >= 0 sends
 * log((1 + u exp(-z)) / (u + exp(-z))), and one of -z sends the opposite. */
static double ISA(send_odds)(const Core *core, ptrdiff_t first_node, ptrdiff_t stop_node,
                             void *work) {
    const int64_t *node_slots = core->node_slots;
    ptrdiff_t first = node_slots[first_node];
    ptrdiff_t n_slots = node_slots[stop_node] - first;
    const int64_t *reverse = core->reverse + first;
    const real *appearances = (real *)core->appearances + first;
    const real *unequal = (real *)core->unequal + first;
    const real *fields = core->fields;
    const double *steps = core->steps;
    real *messages = core->messages;
    real *incoming = core->incoming;
    real *cavities = work;
    real *ratios = cavities + n_slots + LANES;
    real lag = 0;

    /* Put the sender's belief in each slot of `cavities`, and the message back in `ratios`. A
     * vector may spill into the next node's slots, which are written afterwards. */
    ptrdiff_t at = 0;
    for (ptrdiff_t node = first_node; node < stop_node; node++) {
        ptrdiff_t stop = node_slots[node + 1] - first;
        real sum = 0;
        for (ptrdiff_t slot = at; slot < stop; slot++) {
            ratios[slot] = messages[reverse[slot]];
            sum += appearances[slot] * ratios[slot];
        }
        if (steps[node] < 1) {
            real gap = sum - incoming[node];
            real own_lag = fabs(gap) / (1 + fabs(sum));
            lag = own_lag > lag ? own_lag : lag;
            incoming[node] += steps[node] * gap;
            sum = incoming[node];
        }
        for (; at < stop; at += LANES) AT(cavities + at) = splat(fields[node] + sum);
        at = stop;
    }

    /* Find z and exp(-|z|), and then the ratio whose logarithm is the message. */
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at) - AT(ratios + at);
        AT(cavities + at) = z;
        AT(ratios + at) = ISA(floored_exp)(vmin(z, -z));
    }
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at);
        vec u = load_part(unequal + at, lanes_before(n_slots, at));
        vec likelier = 1 + u * AT(ratios + at);
        vec other = u + AT(ratios + at);
        AT(ratios + at) = WHERE(z > 0, likelier, other) / WHERE(z > 0, other, likelier);
    }
    double change = ISA(replace)(messages + first, ratios, n_slots);
    return change > lag ? change : lag;
}

/* Write the cavity of each of a node's slots, less the greatest entry of its belief. Return the lag
 * of its `incoming` in each lane. */
INLINE vec ISA(find_cavities)(const Core *core, ptrdiff_t node, real *belief, real *cavities,
                              ptrdiff_t width) {
    const real *messages = core->messages;
    real *incoming = (real *)core->incoming + node * width;
    ptrdiff_t first = core->node_slots[node];
    ptrdiff_t stop = core->node_slots[node + 1];
    vec lags = splat(0);
    vec tops = splat(-INFINITY);
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        vec sum = splat(0);
        for (ptrdiff_t slot = first; slot < stop; slot++)
            sum += ((real *)core->appearances)[slot] *
                   AT(messages + core->reverse[slot] * width + j);
        if (core->steps[node] < 1) {
            vec gap = sum - AT(incoming + j);
            lags = vmax(lags, ISA(relative)(gap, sum));
            sum = AT(incoming + j) + (real)core->steps[node] * gap;
        }
        AT(incoming + j) = sum;
        AT(belief + j) = sum + AT((real *)core->fields + node * width + j);
        tops = vmax(tops, AT(belief + j));
    }
    real top = lane_max(tops);
    for (ptrdiff_t slot = first; slot < stop; slot++, cavities += width)
        for (ptrdiff_t j = 0; j < width; j += LANES)
            AT(cavities + j) =
                AT(belief + j) - top - AT(messages + core->reverse[slot] * width + j);
    return lags;
}

/* out[j] = sum_i x[i] * exp(entry(i, j)), scaled to a sum of about 1, with 1 in the padding.
 * `is_label` is a row with 1 for each label, and 0 in the padding. */
INLINE void ISA(multiply)(const Core *core, ptrdiff_t slot, const real *x, real *out,
                          const real *is_label, ptrdiff_t width) {
    ptrdiff_t n = core->n_labels;
    real unequal = ((real *)core->unequal)[slot];
    vec total = splat(0);
    if (core->is_potts && unequal <= 1) {
        /* The edge attracts, so out[j] = unequal + (1 - unequal) x[j] / sum(x) cannot cancel. */
        for (ptrdiff_t j = 0; j < width; j += LANES) total += AT(x + j);
        vec scale = (1 - unequal) / ISA(total)(total);
        for (ptrdiff_t j = 0; j < width; j += LANES)
            AT(out + j) = WHERE(AT(is_label + j) > 0, unequal + scale * AT(x + j), splat(1));
        return;
    }
    if (core->is_potts) {
        /* Add the sums before and after j, since the whole sum less x[j] could cancel. */
        real before = 0;
        real after = 0;
        for (ptrdiff_t j = 0; j < width; j++) {
            out[j] = before;
            before += x[j];
        }
        for (ptrdiff_t j = n - 1; j >= 0; j--) {
            out[j] += after + x[j] / unequal;
            after += x[j];
        }
    }
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        vec sum;
        if (core->is_potts) {
            sum = AT(out + j);
        } else {
            const real *column = (real *)core->exps + core->tables[slot] * n * n + j;
            sum = x[0] * AT(column);
            for (ptrdiff_t i = 1; i < n; i++) sum += x[i] * AT(column + i * n);
        }
        AT(out + j) = WHERE(AT(is_label + j) > 0, sum, splat(0));
        total += AT(out + j);
    }
    vec scale = 1 / ISA(total)(total);
    for (ptrdiff_t j = 0; j < width; j += LANES)
        AT(out + j) = WHERE(AT(is_label + j) > 0, AT(out + j) * scale, splat(1));
}

/* Ask for what a slot of the next chunk will read, since a large graph is not in the cache. */
INLINE void ISA(fetch_slot)(const Core *core, ptrdiff_t slot, ptrdiff_t width) {
    const real *messages = core->messages;
    for (ptrdiff_t j = 0; j < width; j += 64 / sizeof(real)) {
        SKCRF_PREFETCH(messages + core->reverse[slot] * width + j);
        SKCRF_PREFETCH(messages + slot * width + j);
    }
    if (!core->is_potts && core->tables[slot] >= 0) {
        ptrdiff_t n_cells = core->n_labels * core->n_labels;
        const real *table = (real *)core->exps + core->tables[slot] * n_cells;
        SKCRF_PREFETCH(table);
        SKCRF_PREFETCH(table + n_cells - 1);
    }
}

/* As `send_odds`, where a row has a score for each label.
 *
 * Rows of a few labels waste less in narrow vectors, so this may be a narrow copy. The stages that
 * treat all entries alike run in the `wide` one. The structure is passed by value, so that the
 * compiler need not read it again after each store. */
INLINE double ISA(send_rows_of)(Core core, ptrdiff_t first_node, ptrdiff_t stop_node, real *work,
                                const Kernels *wide, ptrdiff_t width) {
    ptrdiff_t first = core.node_slots[first_node];
    ptrdiff_t n_slots = core.node_slots[stop_node] - first;
    ptrdiff_t size = n_slots * width;
    real *is_label = work;
    real *belief = is_label + width;
    real *ratios = belief + width;
    real *cavities = ratios + size; /* They come last, since a wide vector may reach past them. */
    for (ptrdiff_t j = 0; j < width; j++) is_label[j] = j < core.n_labels;

    vec lags = splat(0);
    for (ptrdiff_t node = first_node; node < stop_node; node++) {
        real *own = cavities + (core.node_slots[node] - first) * width;
        lags = vmax(lags, ISA(find_cavities)(&core, node, belief, own, width));
    }
    wide->exponentiate(cavities, size);
    for (ptrdiff_t at = 0, slot = first; at < size; at += width, slot++) {
        if (slot + n_slots < core.n_slots) ISA(fetch_slot)(&core, slot + n_slots, width);
        if (((real *)core.unequal)[slot])
            ISA(multiply)(&core, slot, cavities + at, ratios + at, is_label, width);
        else
            memset(ratios + at, 0, width * sizeof(real));
    }
    return fmax(lane_max(lags), wide->replace((real *)core.messages + first * width, ratios, size));
}

/* A row of one vector is the usual case, and a constant width rids it of the loops over a row. */
static double ISA(send_rows)(const Core *core, ptrdiff_t first_node, ptrdiff_t stop_node,
                             void *work, const Kernels *wide) {
    if (core->width == LANES)
        return ISA(send_rows_of)(*core, first_node, stop_node, work, wide, LANES);
    return ISA(send_rows_of)(*core, first_node, stop_node, work, wide, core->width);
}

/* Return (now - after) . (now - before) over some rows of the state. It is positive if the latest
 * sweeps have gone the way in which momentum would go on. */
static double ISA(alignment)(const Core *core, ptrdiff_t first, ptrdiff_t stop) {
    const real *now = core->messages;
    const real *before = core->before;
    const real *after = core->after;
    ptrdiff_t end = stop * core->width;
    vec total = splat(0);
    for (ptrdiff_t at = first * core->width; at < end; at += LANES) {
        int n = lanes_before(end, at);
        vec x = load_part(now + at, n);
        total += (x - load_part(after + at, n)) * (x - load_part(before + at, n));
    }
    return lane_sum(total);
}

/* Move some rows of the state on by momentum * (now - before), and return the greatest change. */
static double ISA(extrapolate)(const Core *core, ptrdiff_t first, ptrdiff_t stop, double momentum) {
    real *now = core->messages;
    real *before = core->before;
    real *after = core->after;
    ptrdiff_t end = stop * core->width;
    vec change = splat(0);
    for (ptrdiff_t at = first * core->width; at < end; at += LANES) {
        int n = lanes_before(end, at);
        vec x = load_part(now + at, n);
        vec move = (real)momentum * (x - load_part(before + at, n));
        change = vmax(change, ISA(relative)(move, x));
        store_part(before + at, x, n);
        store_part(after + at, x + move, n);
        store_part(now + at, x + move, n);
    }
    return lane_max(change);
}

static const Kernels ISA(kernels) = {
    ISA(send_odds),   ISA(send_rows),    ISA(alignment),
    ISA(extrapolate), ISA(exponentiate), ISA(replace),
};
