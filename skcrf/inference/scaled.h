/* Forward-backward on probabilities: one exp per cell, and a matrix product per step.
 *
 *     factor[t] = exp(unary[t]) / sum(alpha[t - 1])
 *     alpha[t]  = (alpha[t - 1] @ exp(table)) * factor[t]
 *     beta[t-1] = exp(table) @ (factor[t] * beta[t])
 *
 * All terms are positive, so only underflow can make this wrong. The forward pass checks that
 * every factor of every product is either a true zero or at least 1e-100. Then no product
 * underflows, and beta <= 1 / alpha cannot overflow. Otherwise it hands over to log space. */
#define SMALLEST 1e-100
#define LOG_SMALLEST -230.0

INLINE void ISA(combine_tile)(const int n_vectors, ptrdiff_t column, double *out, const int adds,
                              const double *x, ptrdiff_t x_stride, const double *rows,
                              ptrdiff_t row_stride, ptrdiff_t n_rows) {
    vec sum[8];
    for (int v = 0; v < n_vectors; v++) sum[v] = adds ? AT(out + column + v * LANES) : splat(0);
    rows += column;
    for (ptrdiff_t i = 0; i < n_rows; i++, x += x_stride, rows += row_stride)
        for (int v = 0; v < n_vectors; v++) sum[v] += *x * AT(rows + v * LANES);
    for (int v = 0; v < n_vectors; v++) AT(out + column + v * LANES) = sum[v];
}

/* Replace n scores by exp(score - shift), and return shift, their maximum.
 * Raises *unsafe to 1 if a result is too small, yet not a true zero. */
INLINE double ISA(exponentiate)(double *out, const double *scores, ptrdiff_t n, vec *unsafe) {
    vec top = splat(-INFINITY);
    for (ptrdiff_t j = 0; j < n; j += LANES) top = vmax(top, AT(scores + j));
    const double shift = lane_max(top);
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const vec score = AT(scores + j), gap = score - shift;
        *unsafe = WHERE((gap < LOG_SMALLEST) & (score > -INFINITY), splat(1), *unsafe);
        AT(out + j) = vexp(gap);
    }
    return shift;
}

static void ISA(exponentiate_step)(Trellis *c, Step *step) {
    const ptrdiff_t n = c->n_labels, width = c->width;
    vec unsafe = splat(0);
    step->shift = ISA(exponentiate)(step->exp, step->log, c->n_histories * n * width, &unsafe);
    step->is_safe = lane_max(unsafe) == 0;
    step->has_exp = 1;
    for (ptrdiff_t h = 0; h < c->n_histories; h++)
        for (ptrdiff_t g = 0; g < n; g++)
            for (ptrdiff_t j = 0; j < n; j++)
                step->transposed[(h * n + j) * width + g] = step->exp[(h * n + g) * width + j];
}

INLINE Step *ISA(scaled_step_into)(Trellis *c, ptrdiff_t start, ptrdiff_t t) {
    Step *step = step_into(c, start, t);
    if (!step->has_exp) ISA(exponentiate_step)(c, step);
    return step;
}

INLINE int ISA(scaled_forward)(Trellis *c, const ptrdiff_t n_histories, ptrdiff_t start,
                               ptrdiff_t length, double *log_partition, double *last_sum) {
    const ptrdiff_t n = c->n_labels, width = c->width, size = n_histories * width;
    double log_scale = 0, scale = 1, sum = 1;
    vec unsafe = splat(0);

    for (ptrdiff_t t = 0; t < length; t++) {
        AT(c->factor + t * size + width - LANES) = splat(-INFINITY);
        copy_row(c->factor + t * size, c->unary + (start + t) * n, n);
    }
    for (ptrdiff_t t = 0; t < length; t++)
        log_scale += ISA(exponentiate)(c->factor + t * size, c->factor + t * size, width, &unsafe);
    if (lane_max(unsafe) > 0) return NEEDS_LOG_SPACE;

    for (ptrdiff_t t = 0; t < length; t++) {
        double *alpha = c->alpha + t * size, *factor = c->factor + t * size;
        if (t == 0) {
            for (ptrdiff_t s = 0; s < size; s += LANES) AT(alpha + s) = splat(s < width);
        } else {
            const Step *step = ISA(scaled_step_into)(c, start, t);
            if (!step->is_safe) return NEEDS_LOG_SPACE;
            if (interrupted(c)) return INTERRUPTED;
            log_scale += step->shift;
            for (ptrdiff_t h = 0; h < n_histories; h++)
                FOR_EACH_TILE(width, ISA(combine_tile), alpha + h * width, 0, alpha - size + h,
                              c->stride, step->exp + h * n * width, width, n);
        }
        const double inverse = 1 / sum;
        vec total = splat(0);
        for (ptrdiff_t h = n_histories - 1; h >= 0; h--) /* row 0 holds exp(unary), so it is last */
            for (ptrdiff_t j = 0; j < width; j += LANES) {
                const vec scaled = AT(factor + j) * inverse;
                const vec value = AT(alpha + h * width + j) * scaled;
                AT(alpha + h * width + j) = value;
                /* An unreachable state passes nothing back: its beta has no bound. */
                AT(factor + h * width + j) = WHERE(value > 0, scaled, splat(0));
                unsafe = WHERE((value > 0) & (value < SMALLEST), splat(1), unsafe);
                total += value;
            }
        sum = lane_sum(total);
        if (sum < SMALLEST) return NEEDS_LOG_SPACE;
        scale *= sum;
        if (scale < SMALLEST || scale > 1 / SMALLEST) log_scale += log(scale), scale = 1;
    }
    *log_partition = log_scale + log(scale);
    *last_sum = sum;
    return lane_max(unsafe) > 0 ? NEEDS_LOG_SPACE : DONE;
}

/* outer[h][g] += weight * alpha[t - 1][g, h] * (factor * beta)[t][h], for first <= t <= last.
 * The weight is already in beta. */
INLINE void ISA(add_outer)(Trellis *c, Step *step, ptrdiff_t first, ptrdiff_t last) {
    const ptrdiff_t n = c->n_labels, width = c->width, size = c->n_histories * width;
    for (ptrdiff_t h = 0; h < c->n_histories; h++)
        for (ptrdiff_t g = 0; g < n; g++)
            FOR_EACH_TILE(width, ISA(combine_tile), step->outer + (h * n + g) * width, 1,
                          c->alpha + (first - 1) * size + g * c->stride + h, size,
                          c->factor + first * size + h * width, size, last - first + 1);
}

INLINE int ISA(scaled_backward)(Trellis *c, const ptrdiff_t n_histories, ptrdiff_t start,
                                ptrdiff_t length, double last_beta) {
    const ptrdiff_t n = c->n_labels, width = c->width, size = n_histories * width;
    double *beta = c->beta, *row = c->row;
    ptrdiff_t pending = length - 1; /* steps up to here still owe their edge marginals */

    for (ptrdiff_t s = 0; s < size; s += LANES) AT(beta + s) = splat(last_beta);
    for (ptrdiff_t t = length - 1;; t--) {
        double *alpha = c->alpha + t * size, *factor = c->factor + t * size;
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            vec marginal = splat(0);
            for (ptrdiff_t s = j; s < size; s += width) {
                marginal += AT(alpha + s) * AT(beta + s);
                AT(factor + s) *= AT(beta + s);
            }
            AT(row + j) = marginal;
        }
        copy_row(c->nodes + (start + t) * n, row, n);
        if (t == 0) return DONE;
        if (interrupted(c)) return INTERRUPTED;

        Step *step = ISA(scaled_step_into)(c, start, t);
        for (ptrdiff_t h = 0; h < n_histories; h++) {
            FOR_EACH_TILE(width, ISA(combine_tile), n_histories == 1 ? beta : row, 0,
                          factor + h * width, 1, step->transposed + h * n * width, width, n);
            if (n_histories > 1)
                for (ptrdiff_t g = 0; g < n; g++) beta[g * width + h] = row[g];
        }
        /* Steps that share a table are summed together, as many as stay in the cache. */
        const int table_changes = c->varies || t == 1 || (c->triples && t == 2);
        if (c->pair_counts && (table_changes || pending - t == 63)) {
            ISA(add_outer)(c, step, t, pending);
            pending = t - 1;
            if (c->varies) flush_step(c, step);
        }
    }
}

INLINE int ISA(scaled_passes)(Trellis *c, const ptrdiff_t n_histories, ptrdiff_t start,
                              ptrdiff_t length, double weight, double *log_partition) {
    double last_sum;
    const int status = ISA(scaled_forward)(c, n_histories, start, length, log_partition, &last_sum);
    if (status != DONE || !c->nodes) return status;
    return ISA(scaled_backward)(c, n_histories, start, length, weight / last_sum);
}

static int ISA(scaled_forward_backward)(Trellis *c, ptrdiff_t start, ptrdiff_t length,
                                        double weight, double *log_partition) {
    if (weight > 1e30) return NEEDS_LOG_SPACE; /* beta carries it, and has no room to spare */
    /* The constant lets the compiler drop the loops over histories. */
    if (c->n_histories == 1) return ISA(scaled_passes)(c, 1, start, length, weight, log_partition);
    return ISA(scaled_passes)(c, c->n_histories, start, length, weight, log_partition);
}
