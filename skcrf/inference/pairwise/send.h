/* One turn of a pack of nodes. Each stage is a loop of its own, whose rounds overlap in the CPU. */

INLINE vec ISA(vabs)(vec x) { return vmax(x, -x); }

/* Return the sum of the lanes, in each of them. */
INLINE vec ISA(total)(vec x) {
#if LANES > 1
    for (int round = 1; round < LANES; round *= 2)
        x = SHUFFLE(x, x, ZIP_LOW) + SHUFFLE(x, x, ZIP_HIGH);
#endif
    return x;
}

/* log(x) of a positive normal number: x = 2^k m, with m near 1, and log m = 2 atanh(s). */
INLINE vec ISA(vlog)(vec x) {
#if LANES == 1
    return (real)log(x);
#elif !defined(SKCRF_SINGLE)
    const uint64_t root = 0x3fe6a09e667f3bcd; /* sqrt(1 / 2), the least m */
    bits moved = (bits)x + (0x3ff0000000000000 - root);
    vec k = (vec)((moved >> 52) | 0x4330000000000000) - (0x1p52 + 1023);
    vec m = (vec)((moved & 0xfffffffffffff) + root), s = (m - 1) / (m + 1);
    vec z = s * s, z2 = z * z, z4 = z2 * z2;
    vec low = (2 + z * (2. / 3)) + z2 * (2. / 5 + z * (2. / 7));
    vec middle = (2. / 9 + z * (2. / 11)) + z2 * (2. / 13 + z * (2. / 15));
    return k * 0.6931471805599453 + s * (low + z4 * (middle + z4 * (2. / 17 + z * (2. / 19))));
#else
    const uint32_t root = 0x3f3504f3;
    bits moved = (bits)x + (0x3f800000 - root);
    vec k = (vec)((moved >> 23) | 0x4b000000) - (0x1p23f + 127);
    vec m = (vec)((moved & 0x7fffff) + root), s = (m - 1) / (m + 1), z = s * s;
    return k * 0.69314718f + s * ((2 + z * (2.f / 3)) + z * z * (2.f / 5 + z * (2.f / 7)));
#endif
}

/* A cavity below the lower limit adds nothing to a message with a table of a safe spread. */
static void ISA(exponentiate)(const void *logs, void *exps, ptrdiff_t size) {
    vec least = splat(BY_PRECISION(-54, -370)), most = splat(BY_PRECISION(60, 600));
    for (ptrdiff_t at = 0; at < size; at += LANES)
        AT((real *)exps + at) = normal_exp(vmin(vmax(AT((real *)logs + at), least), most));
}

/* Replace messages by logs + log(ratios), and return the greatest relative change. */
static double ISA(replace)(void *messages, const void *logs, void *ratios, ptrdiff_t size) {
    real *old = messages, *fresh = ratios;
    vec change = splat(0);
    for (ptrdiff_t at = 0; at < size; at += LANES) AT(fresh + at) = ISA(vlog)(AT(fresh + at));
    for (ptrdiff_t at = 0; at < size; at += LANES) {
        vec message = AT(fresh + at);
        if (logs) message += AT((real *)logs + at);
        change = vmax(change, ISA(vabs)(message - AT(old + at)) / (1 + ISA(vabs)(message)));
        AT(old + at) = message;
    }
    return lane_max(change);
}

/* With two labels and a Potts score J, a cavity of log odds z >= 0 sends
 * log((1 + exp(-J - z)) / (exp(-J) + exp(-z))), and one of -z sends the opposite. */
static double ISA(send_odds)(const Core *core, const Pack *pack, void *work, const Kernels *wide) {
    ptrdiff_t first = pack->first_slot, n_slots = pack->stop_slot - first, at = 0;
    const int64_t *reverse = core->reverse + first, *degrees = core->degrees;
    const real *shares = (real *)core->shares + first, *bonds = (real *)core->bonds + first;
    const real *fields = core->fields;
    const double *gains = core->gains;
    real *messages = core->messages, *heard = core->heard, unheard = 0;
    real *cavities = work, *ratios = cavities + n_slots + LANES;
    for (ptrdiff_t node = pack->first_node, last = pack->stop_node; node < last; node++) {
        ptrdiff_t stop = at + degrees[node];
        real sum = 0;
        for (ptrdiff_t slot = at; slot < stop; slot++)
            sum += shares[slot] * (ratios[slot] = messages[reverse[slot]]);
        if (gains[node] < 1) {
            real gap = sum - heard[node], left = fabs(gap) / (1 + fabs(sum));
            sum = heard[node] += gains[node] * gap;
            unheard = left > unheard ? left : unheard;
        }
        for (; at < stop; at += LANES) AT(cavities + at) = splat(fields[node] + sum);
        at = stop;
    }
    for (; at < n_slots; at++) cavities[at] = ratios[at] = 0;
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at) -= AT(ratios + at);
        AT(ratios + at) = normal_exp(vmax(vmin(z, -z), splat(BY_PRECISION(-54, -370))));
    }
    for (at = 0; at < n_slots; at += LANES) {
        vec z = AT(cavities + at), bond = AT(bonds + at);
        vec high = 1 + bond * AT(ratios + at), low = bond + AT(ratios + at);
        AT(ratios + at) = WHERE(z > 0, high, low) / WHERE(z > 0, low, high);
    }
    double change = wide->replace(messages + first, NULL, ratios, n_slots);
    return change > unheard ? change : unheard;
}

INLINE real ISA(row_max)(const real *row, ptrdiff_t width) {
    vec top = AT(row);
    for (ptrdiff_t j = LANES; j < width; j += LANES) top = vmax(top, AT(row + j));
    return lane_max(top);
}

/* out[j] = sum_i x[i] * exp(entry(i, j)), scaled to a sum of about 1, with 1 in the padding. */
INLINE void ISA(multiply)(const Core *core, ptrdiff_t slot, const real *x, real *out,
                          const real *is_label, ptrdiff_t width) {
    ptrdiff_t n = core->n_labels;
    real bond = ((real *)core->bonds)[slot], before = 0, after = 0;
    vec total = splat(0);
    if (core->is_potts && bond <= 1) {
        for (ptrdiff_t j = 0; j < width; j += LANES) total += AT(x + j);
        vec scale = (1 - bond) / ISA(total)(total);
        for (ptrdiff_t j = 0; j < width; j += LANES)
            AT(out + j) = WHERE(AT(is_label + j) > 0, bond + scale * AT(x + j), splat(1));
        return;
    }
    if (core->is_potts) { /* The sums before and after j stand for total - x[j], which cancels. */
        for (ptrdiff_t j = n; j < width; j++) out[j] = 0;
        for (ptrdiff_t j = 0; j < n; j++) out[j] = before, before += x[j];
        for (ptrdiff_t j = n - 1; j >= 0; j--) out[j] += after + x[j] / bond, after += x[j];
    }
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        vec sum;
        if (core->is_potts) {
            sum = AT(out + j);
        } else {
            const real *column = (real *)core->turned + core->tables[slot] * n * n + j;
            sum = x[0] * AT(column);
            for (ptrdiff_t i = 1; i < n; i++) sum += x[i] * AT(column + i * n);
        }
        total += AT(out + j) = WHERE(AT(is_label + j) > 0, sum, splat(0));
    }
    vec scale = 1 / ISA(total)(total);
    for (ptrdiff_t j = 0; j < width; j += LANES)
        AT(out + j) = WHERE(AT(is_label + j) > 0, AT(out + j) * scale, splat(1));
}

/* out[j] = log sum_i exp(cavity[i] + entry(i, j)), less the greatest, for any table. */
static void ISA(send_by_logs)(const Core *core, int64_t table, const real *cavity, real *out) {
    double best = -INFINITY;
    for (ptrdiff_t j = 0; j < core->n_labels; j++) {
        double top = -INFINITY, total = 0;
        for (ptrdiff_t i = 0; i < core->n_labels; i++) {
            double term = cavity[i] + table_entry(core, table, i, j);
            top = term > top ? term : top;
        }
        for (ptrdiff_t i = 0; i < core->n_labels; i++) {
            double term = cavity[i] + table_entry(core, table, i, j) - top;
            total += term == 0 ? 1 : term > -40 ? exp(term) : 0;
        }
        out[j] = top + log(total);
        best = out[j] > best ? out[j] : best;
    }
    for (ptrdiff_t j = 0; j < core->width; j++) out[j] = j < core->n_labels ? out[j] - best : 0;
}

/* Ask for what a slot of the next pack will read, since a large graph is not in the cache. */
INLINE void ISA(fetch)(const Core *core, ptrdiff_t slot, ptrdiff_t width) {
    const real *messages = core->messages;
    ptrdiff_t n_cells = core->is_potts ? 0 : core->n_labels * core->n_labels;
    for (ptrdiff_t j = 0; j < width; j += 64 / sizeof(real)) {
        SKCRF_FETCH(messages + core->reverse[slot] * width + j);
        SKCRF_FETCH(messages + slot * width + j);
    }
    if (n_cells) {
        const real *table = (real *)core->turned + core->tables[slot] * n_cells;
        SKCRF_FETCH(table);
        SKCRF_FETCH(table + n_cells - 1);
    }
}

/* Rows of a few labels waste less in narrow vectors. The stages that need no rows run `wide`. */
INLINE double ISA(send_rows_of)(Core core, Pack pack, real *work, const Kernels *wide,
                                ptrdiff_t width) {
    ptrdiff_t first = pack.first_slot, size = (pack.stop_slot - first) * width, n_used = 0;
    const int64_t *reverse = core.reverse + first;
    const real *shares = (real *)core.shares + first, *bonds = (real *)core.bonds + first;
    real *messages = core.messages, *heard = core.heard, *logs = work, *exps = logs + size;
    real *ratios = exps + size, *is_label = ratios + size, *belief = is_label + width;
    vec unheard = splat(0);
    for (ptrdiff_t j = 0; j < width; j++) is_label[j] = j < core.n_labels;
    for (ptrdiff_t node = pack.first_node; node < pack.stop_node; node++) {
        ptrdiff_t stop = n_used + core.degrees[node];
        for (ptrdiff_t j = 0, cell = node * width; j < width; j += LANES, cell += LANES) {
            vec sum = core.from_groups ? AT((real *)core.from_groups + cell) : splat(0);
            for (ptrdiff_t slot = n_used; slot < stop; slot++)
                sum += shares[slot] * AT(messages + reverse[slot] * width + j);
            if (core.gains[node] < 1) {
                vec gap = sum - AT(heard + cell);
                unheard = vmax(unheard, ISA(vabs)(gap) / (1 + ISA(vabs)(sum)));
                sum = AT(heard + cell) + (real)core.gains[node] * gap;
            }
            AT(heard + cell) = sum;
            AT(belief + j) = sum + AT((real *)core.fields + cell);
        }
        for (real top = ISA(row_max)(belief, width); n_used < stop; n_used++)
            for (ptrdiff_t j = 0; j < width; j += LANES)
                AT(logs + n_used * width + j) =
                    AT(belief + j) - top - AT(messages + reverse[n_used] * width + j);
    }
    ptrdiff_t filled = n_used * width; /* The last wide vector may reach past it. */
    for (ptrdiff_t at = filled; at < size && at < filled + SKCRF_WIDEST; at += LANES)
        AT(logs + at) = splat(0), AT(ratios + at) = splat(1);
    wide->exponentiate(logs, exps, filled);
    for (ptrdiff_t slot = 0, at = 0; slot < n_used; slot++, at += width) {
        if (pack.stop_slot + slot < core.n_slots) ISA(fetch)(&core, pack.stop_slot + slot, width);
        if (bonds[slot]) {
            ISA(multiply)(&core, first + slot, exps + at, ratios + at, is_label, width);
            for (ptrdiff_t j = at; j < at + width; j += LANES) AT(logs + j) = splat(0);
        } else {
            ISA(send_by_logs)(&core, core.tables[first + slot], logs + at, exps + at);
            for (ptrdiff_t j = at; j < at + width; j++) logs[j] = exps[j], ratios[j] = 1;
        }
    }
    double change = wide->replace(messages + first * width, logs, ratios, filled);
    return change > lane_max(unheard) ? change : lane_max(unheard);
}

static double ISA(send_rows)(const Core *core, const Pack *pack, void *work, const Kernels *wide) {
    if (core->width == LANES) return ISA(send_rows_of)(*core, *pack, work, wide, LANES);
    return ISA(send_rows_of)(*core, *pack, work, wide, core->width);
}

/* Return (now - start) . (now - previous) over some rows of the state. */
static double ISA(align)(const Core *core, ptrdiff_t first, ptrdiff_t stop) {
    const real *now = core->messages, *start = core->start, *previous = core->previous;
    vec total = splat(0);
    for (ptrdiff_t at = first * core->width, end = stop * core->width; at < end; at += LANES) {
        int n = end - at < LANES ? end - at : LANES;
        vec x = load_part(now + at, n);
        total += (x - load_part(start + at, n)) * (x - load_part(previous + at, n));
    }
    return lane_sum(total);
}

/* Move some rows on by momentum * (now - previous). Return the longest relative leap. */
static double ISA(leap)(const Core *core, ptrdiff_t first, ptrdiff_t stop, double momentum) {
    real *now = core->messages, *start = core->start, *previous = core->previous;
    vec longest = splat(0);
    for (ptrdiff_t at = first * core->width, end = stop * core->width; at < end; at += LANES) {
        int n = end - at < LANES ? end - at : LANES;
        vec x = load_part(now + at, n), leap = (real)momentum * (x - load_part(previous + at, n));
        longest = vmax(longest, ISA(vabs)(leap) / (1 + ISA(vabs)(x)));
        store_part(previous + at, x, n);
        store_part(start + at, x + leap, n);
        store_part(now + at, x + leap, n);
    }
    return lane_max(longest);
}

static const Kernels ISA(kernels) = {
    ISA(send_odds), ISA(send_rows), ISA(align), ISA(leap), ISA(exponentiate), ISA(replace),
};
