/* Forward-backward on probabilities: one exp for each cell, and one matrix product for each step.
 *
 * At first order, and leaving out the shifts that keep each exp at most 1:
 *
 *     factor[t]   = exp(unary[t]) / sum(alpha[t - 1])
 *     alpha[t]    = (alpha[t - 1] @ exp(table)) * factor[t]
 *     beta[t - 1] = exp(table) @ (factor[t] * beta[t])
 *
 *     log Z       = sum_t log(sum(alpha[t]))
 *     p(j at t)   = alpha[t][j] * beta[t][j],    where the last beta is 1 / sum(the last alpha)
 *     p(g, j at t - 1, t) = alpha[t - 1][g] * exp(table[g][j]) * factor[t][j] * beta[t][j]
 *
 * At second order each history has a product of its own, as trellis.h describes.
 *
 * All terms are positive, so only underflow can make this wrong. The forward pass checks that
 * every factor of every product is either a true zero or at least 1e-100. Then no product
 * underflows, and beta <= 1 / alpha cannot overflow. Otherwise it hands over to log_space.h. */
#include "log_space.h"

#define SMALLEST 1e-100
#define LOG_SMALLEST -230.0

/* out[j] = sum_i x[i * stride] * rows[i][j], for one tile of columns j. A narrow tile keeps two
 * sums, of the odd rows and of the even ones, so that no addition waits for the one before. */
INLINE void ISA(product_tile)(const int n_vectors, ptrdiff_t column, double *out, const double *x,
                              ptrdiff_t stride, const double *rows, ptrdiff_t width,
                              ptrdiff_t n_rows) {
    vec sum[8], odd[8];
    ptrdiff_t i = 1;
    rows += column;
    for (int v = 0; v < n_vectors; v++) {
        sum[v] = x[0] * AT(rows + v * LANES);
        odd[v] = splat(0);
    }
    for (; n_vectors <= 6 && i + 1 < n_rows; i += 2)
        for (int v = 0; v < n_vectors; v++) {
            odd[v] += x[i * stride] * AT(rows + i * width + v * LANES);
            sum[v] += x[(i + 1) * stride] * AT(rows + (i + 1) * width + v * LANES);
        }
    for (; i < n_rows; i++)
        for (int v = 0; v < n_vectors; v++)
            sum[v] += x[i * stride] * AT(rows + i * width + v * LANES);
    for (int v = 0; v < n_vectors; v++) AT(out + column + v * LANES) = sum[v] + odd[v];
}

/* out = exp(scores - shift), where the shift is the highest of the n scores. `out` is written in
 * whole vectors. Returns whether each result is either a true zero or at least SMALLEST. */
INLINE int ISA(exponentiate)(double *out, const double *scores, ptrdiff_t n, double *shift) {
    const ptrdiff_t n_whole = n - n % LANES;
    vec rest = splat(-INFINITY); /* the scores that follow the last whole vector */
    for (int i = 0; i < n - n_whole; i++) LANE(rest, i) = scores[n_whole + i];

    vec top = rest;
    vec least = WHERE(rest > -INFINITY, rest, splat(INFINITY)); /* of those that are allowed */
    for (ptrdiff_t j = 0; j < n_whole; j += LANES) {
        const vec score = AT(scores + j);
        top = vmax(top, score);
        least = vmin(least, WHERE(score > -INFINITY, score, splat(INFINITY)));
    }
    const double highest = lane_max(top);
    const double lowest = -lane_max(-least);

    for (ptrdiff_t j = 0; j < n_whole; j += LANES) AT(out + j) = vexp(AT(scores + j) - highest);
    if (n_whole < n) AT(out + n_whole) = vexp(rest - highest);
    *shift = highest;
    return lowest - highest >= LOG_SMALLEST;
}

/* As step_into, with the step's `exp` too. */
static Step *ISA(scaled_step_into)(Chain *chain, ptrdiff_t t) {
    Step *step = step_into(chain, t);
    const ptrdiff_t n_cells = chain->n_labels * chain->n_states;
    if (!step->has_exp)
        step->is_safe = ISA(exponentiate)(step->exp, step->scores, n_cells, &step->shift);
    step->has_exp = 1;
    return step;
}

/* As scaled_step_into, with the step's `transposed` too. */
static Step *ISA(transposed_step_into)(Chain *chain, ptrdiff_t t) {
    const ptrdiff_t n = chain->n_labels;
    const ptrdiff_t width = chain->width;
    Step *step = ISA(scaled_step_into)(chain, t);
    if (step->has_transposed) return step;
    for (ptrdiff_t h = 0; h < chain->n_histories && !interrupted(chain, n * width); h++)
        for (ptrdiff_t g = 0; g < n; g++)
            for (ptrdiff_t j = 0; j < n; j++)
                step->transposed[(h * n + j) * width + g] = step->exp[(h * n + g) * width + j];
    step->has_transposed = 1;
    return step;
}

/* Write exp(unary - shift) to chain->emission, and the sum of the tokens' shifts to `log_scale`.
 * Returns whether that was safe. One shift for the whole sequence is the fastest, and a shift for
 * each token is safe more often. */
static int ISA(exponentiate_unary)(Chain *chain, int by_token, double *log_scale) {
    const ptrdiff_t n_cells = chain->length * chain->n_labels;
    const ptrdiff_t run_length = by_token ? 1 : chain->length; /* the tokens that share a shift */
    const ptrdiff_t run_size = run_length * chain->n_labels;
    double shift;
    *log_scale = 0;
    for (ptrdiff_t cell = 0; cell < n_cells; cell += run_size) {
        if (!ISA(exponentiate)(chain->emission + cell, chain->unary + cell, run_size, &shift))
            return 0;
        *log_scale += shift * run_length;
    }
    AT(chain->emission + n_cells) = splat(0); /* The last row is read in whole vectors. */
    return 1;
}

/* Steps that share a first-order table take nanoseconds, so they are counted 16 at a time. */
INLINE int ISA(step_interrupted)(Chain *chain, int shares_step, ptrdiff_t t, ptrdiff_t n_cells) {
    if (!shares_step) return interrupted(chain, n_cells);
    return t % 16 == 0 && interrupted(chain, 16 * n_cells);
}

/* Fill chain->alpha and chain->factor, and add the rest of log Z to `log_scale`. Returns the sum
 * of the last alpha, or 0 if the pass was unsafe or interrupted. */
INLINE double ISA(scaled_forward)(Chain *chain, const ptrdiff_t n_histories, const ptrdiff_t width,
                                  double *log_scale) {
    const ptrdiff_t n = chain->n_labels;
    const ptrdiff_t length = chain->length;
    const ptrdiff_t n_states = n_histories * width;
    const ptrdiff_t stride = n_histories == 1 ? 1 : width;
    const int shares_step = n_histories == 1 && !chain->varies && !chain->triples;
    const Step *step = NULL;
    double sum = 1; /* of the latest alpha */
    /* The product of those sums is kept as scale * exp(shifts), to save a log at most steps. */
    double scale = 1;
    double shifts = 0;
    vec least = splat(1); /* of the alphas that are not 0 */

    for (ptrdiff_t t = 0; t < length; t++) {
        double *alpha = chain->alpha + t * n_states;
        double *factor = chain->factor + t * n_states;
        if (t == 0) {
            for (ptrdiff_t s = 0; s < n_states; s++) alpha[s] = s < n;
        } else {
            if (t == 1 || !shares_step) step = ISA(scaled_step_into)(chain, t);
            if (!step->is_safe) return 0;
            if (ISA(step_interrupted)(chain, shares_step, t, n * n_states)) return 0;
            shifts += step->shift;
            const double *previous = alpha - n_states;
            for (ptrdiff_t h = 0; h < n_histories; h++)
                FOR_EACH_TILE(width, ISA(product_tile), alpha + h * width, previous + h, stride,
                              step->exp + h * n * width, width, n);
        }

        /* A row of emissions is not padded. What is read beyond it meets zeros in alpha. */
        const double *emission = chain->emission + t * n;
        const double inverse = 1 / sum;
        vec total = splat(0);
        vec low = splat(1);
        for (ptrdiff_t h = 0; h < n_histories; h++)
            for (ptrdiff_t j = 0; j < width; j += LANES) {
                const vec scaled = AT(emission + j) * inverse;
                const vec value = AT(alpha + h * width + j) * scaled;
                AT(alpha + h * width + j) = value;
                /* A state that cannot be reached passes nothing back, for its beta has no bound. */
                AT(factor + h * width + j) = WHERE(value > 0, scaled, splat(0));
                low = vmin(low, WHERE(value > 0, value, splat(1)));
                total += value;
            }
        least = vmin(least, low);
        sum = lane_sum(total);
        if (sum < SMALLEST) return 0;
        scale *= sum;
        if (scale < SMALLEST || scale > 1 / SMALLEST) {
            shifts += log(scale);
            scale = 1;
        }
    }
    *log_scale += shifts + log(scale);
    return -lane_max(-least) < SMALLEST ? 0 : sum;
}

/* Gather the edge marginals of the steps into positions first to last, which share one table:
 * outer[h][g][j] += sum_t alpha[t - 1][g, h] * (factor * beta)[t][h, j]. */
static void ISA(add_outer)(Chain *chain, Step *step, ptrdiff_t first, ptrdiff_t last) {
    const ptrdiff_t n = chain->n_labels;
    const ptrdiff_t width = chain->width;
    const ptrdiff_t n_states = chain->n_states;
    const ptrdiff_t stride = chain->stride;
    const ptrdiff_t n_steps = last - first + 1;
    double *row = chain->row;
    for (ptrdiff_t h = 0; h < chain->n_histories && !interrupted(chain, n_steps * n * width); h++) {
        const double *x = chain->alpha + (first - 1) * n_states + h;
        const double *y = chain->factor + first * n_states + h * width;
        double *out = step->outer + h * n * width;
        for (ptrdiff_t g = 0; g < n; g++, x += stride, out += width) {
            FOR_EACH_TILE(width, ISA(product_tile), row, x, n_states, y, n_states, n_steps);
            for (ptrdiff_t j = 0; j < width; j += LANES) AT(out + j) += AT(row + j);
        }
    }
}

/* Write chain->ending[t - 1]: for each state, the marginals of its edges that cross a boundary. */
static void ISA(write_ending)(Chain *chain, const Step *step, ptrdiff_t t) {
    const ptrdiff_t n = chain->n_labels;
    const ptrdiff_t width = chain->width;
    for (ptrdiff_t h = 0; h < chain->n_histories && !interrupted(chain, n * width); h++) {
        const double *onward = chain->factor + t * chain->n_states + h * width;
        for (ptrdiff_t g = 0; g < n; g++) {
            const double *row = step->exp + (h * n + g) * width;
            const double *boundary = chain->boundary + previous_label(chain, h, g) * n;
            vec total = splat(0);
            for (ptrdiff_t j = 0; j < width; j += LANES)
                total += AT(row + j) * AT(boundary + j) * AT(onward + j);
            const ptrdiff_t cell = (t - 1) * chain->n_states + g * chain->stride + h;
            chain->ending[cell] = chain->alpha[cell] * lane_sum(total);
        }
    }
}

/* Give what is wanted of the edges into positions first to last, which share one table. */
static void ISA(finish_steps)(Chain *chain, Step *step, ptrdiff_t first, ptrdiff_t last) {
    if (chain->ending)
        for (ptrdiff_t t = first; t <= last; t++)
            if (!chain->needs_ending || chain->needs_ending[t - 1])
                ISA(write_ending)(chain, step, t);
    if (chain->pair_counts) {
        ISA(add_outer)(chain, step, first, last);
        if (chain->varies) flush_step(chain, step);
    }
}

/* Find the marginals, and leave factor * beta in chain->factor. They are all proportional to
 * `last_beta`, which thus carries the weight of the sequence. */
INLINE void ISA(scaled_backward)(Chain *chain, const ptrdiff_t n_histories, const ptrdiff_t width,
                                 double last_beta) {
    const ptrdiff_t n = chain->n_labels;
    const ptrdiff_t n_states = n_histories * width;
    const int shares_step = n_histories == 1 && !chain->varies && !chain->triples;
    double *beta = chain->beta;
    double *row = chain->row;
    Step *step = NULL;
    ptrdiff_t last_pending = chain->length - 1; /* the last step that is not yet finished */

    for (ptrdiff_t s = 0; s < n_states; s += LANES) AT(beta + s) = splat(last_beta);
    for (ptrdiff_t t = chain->length - 1;; t--) {
        double *alpha = chain->alpha + t * n_states;
        double *factor = chain->factor + t * n_states;
        double *node = chain->nodes + t * n;
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            vec marginal = AT(alpha + j) * AT(beta + j);
            for (ptrdiff_t s = j + width; s < n_states; s += width)
                marginal += AT(alpha + s) * AT(beta + s);
            for (ptrdiff_t s = j; s < n_states; s += width) AT(factor + s) *= AT(beta + s);
            if (j + LANES < width)
                AT(node + j) = marginal;
            else /* The rows of `nodes` are not padded. */
                for (int i = 0; i < LANES; i++)
                    if (j + i < n) node[j + i] = LANE(marginal, i);
        }
        if (t == 0 || ISA(step_interrupted)(chain, shares_step, t, n * n_states)) return;

        if (!step || !shares_step) step = ISA(transposed_step_into)(chain, t);
        for (ptrdiff_t h = 0; h < n_histories; h++) {
            /* At second order, the product is a column of beta, and so it goes through `row`. */
            FOR_EACH_TILE(width, ISA(product_tile), n_histories == 1 ? beta : row,
                          factor + h * width, 1, step->transposed + h * n * width, width, n);
            if (n_histories > 1)
                for (ptrdiff_t g = 0; g < n; g++) beta[g * width + h] = row[g];
        }

        /* Steps that share a table are finished together, up to 64, which stay in the cache. */
        const int table_changes = t == 1 || (!shares_step && (chain->varies || t == 2));
        if (table_changes || last_pending - t == 63) {
            ISA(finish_steps)(chain, step, t, last_pending);
            last_pending = t - 1;
        }
    }
}

/* Run the forward pass and, if marginals are wanted, the backward one. Returns whether it could. */
INLINE int ISA(scaled_passes)(Chain *chain, const ptrdiff_t n_histories, const ptrdiff_t width,
                              double weight, double *log_scale) {
    const double sum = ISA(scaled_forward)(chain, n_histories, width, log_scale);
    chain->is_scaled = sum > 0;
    if (chain->is_scaled && chain->nodes)
        ISA(scaled_backward)(chain, n_histories, width, weight / sum);
    return chain->is_scaled;
}

/* Return log Z, and find the marginals that are wanted, times `weight`. It is right for any
 * scores, because it goes over to log space where it must. */
static double ISA(forward_backward)(Chain *chain, double weight) {
    double log_z;
    if (chain->length == 0) return 0;
    /* Beta carries the weight, and could overflow with a larger one. */
    for (int by_token = 0; by_token < 2 && weight <= 1e30; by_token++) {
        if (!ISA(exponentiate_unary)(chain, by_token, &log_z)) continue;
        /* Constants let the compiler unroll the loops over labels, and drop the others. */
#define PASSES(n_histories, width) ISA(scaled_passes)(chain, n_histories, width, weight, &log_z)
        int is_done;
        switch (chain->n_histories == 1 ? chain->width / LANES : 0) {
            case 0: is_done = PASSES(chain->n_histories, chain->width); break;
            case 1: is_done = PASSES(1, LANES); break;
            case 2: is_done = PASSES(1, 2 * LANES); break;
            case 3: is_done = PASSES(1, 3 * LANES); break;
            case 4: is_done = PASSES(1, 4 * LANES); break;
            case 5: is_done = PASSES(1, 5 * LANES); break;
            case 6: is_done = PASSES(1, 6 * LANES); break;
            default: is_done = PASSES(1, chain->width);
        }
#undef PASSES
        if (is_done) return log_z;
    }
    log_z = ISA(log_forward)(chain, 0);
    if (chain->nodes && log_z > -INFINITY) ISA(log_backward)(chain, weight);
    return log_z;
}

#undef SMALLEST
#undef LOG_SMALLEST
