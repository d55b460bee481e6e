/* The arithmetic of one turn of a chunk, and of momentum. `_cycles.pyx` gives the equations, and
 * `core.h` the arrays. `each_isa.h` compiles this for each precision and instruction set.
 *
 * A turn has several stages, and each is a loop over all the chunk's slots. The rounds of such a
 * loop do not wait for each other, so the CPU overlaps them. */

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

/* Return log(x) of a positive normal number. Write x = 2^k m, with m from sqrt(1/2) to sqrt(2), and
 * s = (m - 1) / (m + 1). Then log x = k log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
 *
 * Adding the bits of 1 less those of sqrt(1/2) leaves k, plus the bias, in the exponent's field.
 * That integer becomes a real when it is put in the lowest bits of 2^52, or of 2^23 for a float,
 * and that number is taken off again. The series is summed in parts that can overlap. */
INLINE vec ISA(vlog)(vec x) {
#if LANES == 1
    return (real)log(x);
#elif !defined(SKCRF_SINGLE)
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    bits moved = (bits)x + (0x3ff0000000000000 - root_half);
    vec k = (vec)((moved >> 52) | 0x4330000000000000) - (0x1p52 + 1023);
    vec m = (vec)((moved & 0xfffffffffffff) + root_half);
    vec s = (m - 1) / (m + 1);
    vec z = s * s;
    vec z2 = z * z;
    vec z4 = z2 * z2;
    vec low = (2 + z * (2. / 3)) + z2 * (2. / 5 + z * (2. / 7));
    vec middle = (2. / 9 + z * (2. / 11)) + z2 * (2. / 13 + z * (2. / 15));
    return k * 0.6931471805599453 + s * (low + z4 * (middle + z4 * (2. / 17 + z * (2. / 19))));
#else
    const uint32_t root_half = 0x3f3504f3;
    bits moved = (bits)x + (0x3f800000 - root_half);
    vec k = (vec)((moved >> 23) | 0x4b000000) - (0x1p23f + 127);
    vec m = (vec)((moved & 0x7fffff) + root_half);
    vec s = (m - 1) / (m + 1);
    vec z = s * s;
    return k * 0.69314718f + s * ((2 + z * (2.f / 3)) + z * z * (2.f / 5 + z * (2.f / 7)));
#endif
}

/* Return exp(x), or a floor. Beside a table of a safe spread, a cavity below it adds nothing. */
INLINE vec ISA(floored_exp)(vec x) { return normal_exp(vmax(x, splat(BY_PRECISION(-54, -370)))); }

/* Exponentiate cavities. The ceiling keeps them finite under messages that are far from settled. */
static void ISA(exponentiate)(const void *logs, void *exps, ptrdiff_t size) {
    vec ceiling = splat(BY_PRECISION(60, 600));
    for (ptrdiff_t at = 0; at < size; at += LANES)
        AT((real *)exps + at) = ISA(floored_exp)(vmin(AT((real *)logs + at), ceiling));
}

/* Replace messages by log(ratios), plus `logs` unless that is NULL. Return the greatest change. */
static double ISA(replace)(void *messages, const void *logs, void *ratios, ptrdiff_t size) {
    real *old = messages;
    real *fresh = ratios;
    vec change = splat(0);
    for (ptrdiff_t at = 0; at < size; at += LANES) AT(fresh + at) = ISA(vlog)(AT(fresh + at));
    for (ptrdiff_t at = 0; at < size; at += LANES) {
        vec message = AT(fresh + at);
        if (logs) message += AT((real *)logs + at);
        change = vmax(change, ISA(relative)(message - AT(old + at), message));
        AT(old + at) = message;
    }
    return lane_max(change);
}

/* Give a chunk its turn where each row is one log odds, and return the greatest change. That counts
 * the lag of a damped node's `incoming`, which has yet to reach its messages.
 *
 * With two labels and u = `unequal`, a cavity of log odds z >= 0 sends
 * log((1 + u exp(-z)) / (u + exp(-z))), and one of -z sends the opposite. */
static double ISA(send_odds)(const Core *core, const Chunk *chunk, void *work) {
    ptrdiff_t first = chunk->first_slot;
    ptrdiff_t n_slots = chunk->stop_slot - first;
    const int64_t *reverse = core->reverse + first;
    const int64_t *degrees = core->degrees;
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
    ptrdiff_t stop_node = chunk->stop_node;
    for (ptrdiff_t node = chunk->first_node; node < stop_node; node++) {
        ptrdiff_t stop = at + degrees[node];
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
    for (; at < n_slots; at++) cavities[at] = ratios[at] = 0;

    /* Find z and exp(-|z|), and then the ratio whose logarithm is the message. */
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at) - AT(ratios + at);
        AT(cavities + at) = z;
        AT(ratios + at) = ISA(floored_exp)(vmin(z, -z));
    }
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at);
        vec likelier = 1 + AT(unequal + at) * AT(ratios + at);
        vec other = AT(unequal + at) + AT(ratios + at);
        AT(ratios + at) = WHERE(z > 0, likelier, other) / WHERE(z > 0, other, likelier);
    }
    double change = ISA(replace)(messages + first, NULL, ratios, n_slots);
    return change > lag ? change : lag;
}

/* Write the cavity of each slot of a chunk, less the greatest entry of the sender's belief. Return
 * the number of slots that are not spare, and put the greatest lag of a damped node in `lag`. */
INLINE ptrdiff_t ISA(find_cavities)(const Core *core, const Chunk *chunk, real *belief,
                                    real *cavities, real *lag, ptrdiff_t width) {
    const int64_t *reverse = core->reverse + chunk->first_slot;
    const real *appearances = (real *)core->appearances + chunk->first_slot;
    const real *messages = core->messages;
    real *incoming = core->incoming;
    vec lags = splat(0);
    ptrdiff_t slot = 0;
    for (ptrdiff_t node = chunk->first_node; node < chunk->stop_node; node++) {
        ptrdiff_t stop = slot + core->degrees[node];
        vec tops = splat(-INFINITY);
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            ptrdiff_t cell = node * width + j;
            vec sum = core->from_groups ? AT((real *)core->from_groups + cell) : splat(0);
            for (ptrdiff_t at = slot; at < stop; at++)
                sum += appearances[at] * AT(messages + reverse[at] * width + j);
            if (core->steps[node] < 1) {
                vec gap = sum - AT(incoming + cell);
                lags = vmax(lags, ISA(relative)(gap, sum));
                sum = AT(incoming + cell) + (real)core->steps[node] * gap;
            }
            AT(incoming + cell) = sum;
            AT(belief + j) = sum + AT((real *)core->fields + cell);
            tops = vmax(tops, AT(belief + j));
        }
        real top = lane_max(tops);
        for (; slot < stop; slot++)
            for (ptrdiff_t j = 0; j < width; j += LANES)
                AT(cavities + slot * width + j) =
                    AT(belief + j) - top - AT(messages + reverse[slot] * width + j);
    }
    *lag = lane_max(lags);
    return slot;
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
    if (!core->is_potts) {
        ptrdiff_t n_cells = core->n_labels * core->n_labels;
        const real *table = (real *)core->exps + core->tables[slot] * n_cells;
        SKCRF_PREFETCH(table);
        SKCRF_PREFETCH(table + n_cells - 1);
    }
}

/* As `send_odds`, where a row has a score for each label.
 *
 * Rows of a few labels waste less in narrow vectors, so this may be a narrow copy. The stages that
 * treat all entries alike run in the `wide` one. The structures are passed by value, so that the
 * compiler need not read them again after each store. */
INLINE double ISA(send_rows_of)(Core core, Chunk chunk, real *work, const Kernels *wide,
                                ptrdiff_t width) {
    ptrdiff_t first = chunk.first_slot;
    ptrdiff_t size = (chunk.stop_slot - first) * width;
    real *logs = work;
    real *exps = logs + size;
    real *ratios = exps + size;
    real *is_label = ratios + size;
    real *belief = is_label + width;
    real lag;
    for (ptrdiff_t j = 0; j < width; j++) is_label[j] = j < core.n_labels;
    ptrdiff_t n_used = ISA(find_cavities)(&core, &chunk, belief, logs, &lag, width);

    /* The last wide vector may reach into the spare slots, whose messages must stay 0. */
    ptrdiff_t filled = n_used * width;
    for (ptrdiff_t at = filled; at < size && at < filled + SKCRF_WIDEST; at += LANES) {
        AT(logs + at) = splat(0);
        AT(ratios + at) = splat(1);
    }
    wide->exponentiate(logs, exps, filled);

    /* Leave each message as logs + log(ratios), with 0 or 1 in the part that it does not need. */
    for (ptrdiff_t slot = 0; slot < n_used; slot++) {
        ptrdiff_t at = slot * width;
        ptrdiff_t ahead = chunk.stop_slot + slot;
        if (ahead < core.n_slots) ISA(fetch_slot)(&core, ahead, width);
        if (((real *)core.unequal)[first + slot]) {
            ISA(multiply)(&core, first + slot, exps + at, ratios + at, is_label, width);
            for (ptrdiff_t j = at; j < at + width; j += LANES) AT(logs + j) = splat(0);
        } else {
            core.send_by_logs(core.batch, core.tables[first + slot], logs + at, exps + at);
            for (ptrdiff_t j = 0; j < width; j++) {
                logs[at + j] = is_label[j] ? exps[at + j] : 0;
                ratios[at + j] = 1;
            }
        }
    }
    double change = wide->replace((real *)core.messages + first * width, logs, ratios, filled);
    return change > lag ? change : lag;
}

/* A row of one vector is the usual case, and a constant width rids it of the loops over a row. */
static double ISA(send_rows)(const Core *core, const Chunk *chunk, void *work,
                             const Kernels *wide) {
    if (core->width == LANES) return ISA(send_rows_of)(*core, *chunk, work, wide, LANES);
    return ISA(send_rows_of)(*core, *chunk, work, wide, core->width);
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
        int n = end - at < LANES ? end - at : LANES;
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
        int n = end - at < LANES ? end - at : LANES;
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
