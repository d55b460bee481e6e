/* Forward-backward on many chains at once, with a run of sequences in each vector lane.
 *
 * A vector here holds one label's value in each of LANES sequences, where in scaled.h it holds
 * several labels of one. So no label is padding, no sum is across lanes, and the processor need not
 * wait for one short step to end before it begins the next. A *slot* is one lane at one step t: it
 * holds a token, or is idle.
 *
 * With `table` and `emission` the exponentials of scores whose highest is 0,
 *
 *     alpha[t] = (alpha[t - 1] @ table) * inverse[t - 1] * emission[t]
 *     beta[t]  = (table @ (emission[t + 1] * beta[t + 1])) * inverse[t]
 *
 * where inverse[t] = 1 / sum(alpha[t]), and the marginals are alpha * beta. At a sequence's first
 * token alpha is just the emission, and at its last token beta is just the inverse.
 *
 * At second order or with edge features, a token has a *cell* for each pair (h, j) of a history
 * and a label, at h * n_labels + j. The history is the previous label, or n_labels at a first
 * token. Edge features add to the emission of a cell, and each previous label h has its own table.
 *
 * At second order the cells are the *states* of alpha and beta, and row g of table h leads from the
 * state (g, h). At first order the states are the labels, each of which sums its cells, so table h
 * has one row. In a plain chain, cells and states are both just the labels, and there is one table.
 *
 * Nothing that matters can underflow, since every factor is raised to a floor, even a forbidden
 * one. The paths that use a raised factor at t have a probability of at most
 * 2 * floor * sum(beta[t]). Where that is more than rounding, _lanes.pyx gives the sequence up. */
#ifndef SKCRF_LANES_H
#define SKCRF_LANES_H

#include "trellis.h"

/* The `void` arrays hold `real`s of either precision. Those by slot have a vector per step. */
typedef struct {
    ptrdiff_t n_labels;
    ptrdiff_t n_tables; /* 1, or n_labels if the cells are pairs */
    ptrdiff_t n_rows;   /* of each table */
    ptrdiff_t n_states; /* n_tables * n_rows */
    ptrdiff_t n_cells;
    ptrdiff_t n_steps;
    ptrdiff_t stride;  /* the vectors from one step to the next, in alpha and emission */
    const void *unary; /* (n_tokens, n_labels) */
    void *nodes;       /* (n_tokens, n_labels): the marginals of labels, times the weights */
    double *outer;     /* in the shape of the tables: edge marginals, yet to be multiplied by them */
    void *panels;      /* the tables, cut into panels of columns, which follow one another */
    void *transposed_panels;

    CsrMatrix edge_features, edge_weights; /* as edge_features and tables in trellis.h */
    double *edge_counts;                   /* by entry of edge_weights; NULL without edge features */

    int64_t *token;  /* by slot; -1 if it is idle */
    void *follows;   /* by slot, and one step more: 1 if its token follows another, or else 0 */
    void *weight;    /* by slot: that of its sequence */
    void *shift;     /* by slot: the highest score of a cell */
    void *inverse;   /* by slot: 1 / sum(alpha) */
    void *beta_sum;  /* by slot */

    void *alpha, *emission; /* (n_steps, stride) vectors each */
    void *row, *message;    /* n_cells + LANES vectors each, for the step in hand */
} Lanes;

enum { FORWARD_STAGE, BACKWARD_STAGE, EDGE_STAGE };

/* The width of the next panel. Panels are about equally wide, with at most 12 columns, so that the
 * sums of a product with one of them stay in the registers. */
static inline int panel_width(ptrdiff_t n_columns_left) {
    const ptrdiff_t n_panels = (n_columns_left + 11) / 12;
    return (int)((n_columns_left + n_panels - 1) / n_panels);
}

/* The floor is 2^-bits, so that its square is still a normal number. */
static inline int floor_bits(size_t real_size) { return real_size == sizeof(float) ? 60 : 480; }
#endif

/* out = x @ panel, in each lane, for a panel of shape (n, width). The vectors of `out` and of `x`
 * lie `out_gap` and `x_gap` apart. */
INLINE void ISA(panel_product)(const int width, vec *out, ptrdiff_t out_gap, const vec *x,
                               ptrdiff_t x_gap, const real *panel, ptrdiff_t n) {
    vec sum[12];
    for (int j = 0; j < width; j++) sum[j] = x[0] * panel[j];
    for (ptrdiff_t i = 1; i < n; i++)
        for (int j = 0; j < width; j++) sum[j] += x[i * x_gap] * panel[i * width + j];
    PRAGMA(GCC unroll 12)
    for (int j = 0; j < width; j++) out[j * out_gap] = sum[j];
}

/* The same for a whole table. Each case gives the compiler a constant width to unroll. */
static void ISA(product)(vec *out, ptrdiff_t out_gap, const vec *x, ptrdiff_t x_gap,
                         const real *panels, ptrdiff_t n, ptrdiff_t n_columns) {
    for (ptrdiff_t j = 0, width; j < n_columns; j += width) {
        width = panel_width(n_columns - j);
        switch (width) {
#define CASE(width)                                                                        \
    case width:                                                                            \
        ISA(panel_product)(width, out + j * out_gap, out_gap, x, x_gap, panels + j * n, n); \
        break;
            CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
            CASE(7) CASE(8) CASE(9) CASE(10) CASE(11) CASE(12)
#undef CASE
        }
    }
}

/* Write to `message` what arrives at each cell of step t >= 1: alpha[t - 1] @ table. */
INLINE void ISA(arrive)(const Lanes *batch, ptrdiff_t t) {
    const ptrdiff_t n = batch->n_labels;
    const vec *previous = (vec *)batch->alpha + (t - 1) * batch->stride;
    for (ptrdiff_t h = 0; h < batch->n_tables; h++)
        ISA(product)((vec *)batch->message + h * n, 1, previous + h, batch->n_tables,
                     (real *)batch->panels + h * batch->n_rows * n, batch->n_rows, n);
}

/* Add the scores of step t's edge features to `cells`. Or, as the transpose of that, add the
 * marginals in `cells` to the counts of their weights. */
INLINE void ISA(mix_edges)(const Lanes *batch, ptrdiff_t t, vec *cells, const int transposed) {
    const CsrMatrix features = batch->edge_features;
    const CsrMatrix weights = batch->edge_weights;
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t token = batch->token[t * LANES + lane];
        if (!((real *)batch->follows)[t * LANES + lane]) continue;
        for (int64_t e = features.indptr[token]; e < features.indptr[token + 1]; e++) {
            const int64_t *bounds = weights.indptr + features.indices[e];
            const double value = features.data[e];
            for (int64_t k = bounds[0]; k < bounds[1]; k++) {
                real *cell = (real *)(cells + weights.indices[k]) + lane;
                if (transposed) batch->edge_counts[k] += value * *cell;
                else *cell += (real)(value * weights.data[k]);
            }
        }
    }
}

/* Turn the row of each lane's token into a vector for each label, by transposing squares of
 * LANES x LANES. `out` has room for whole squares. An idle lane reads row 0, to no effect. */
INLINE void ISA(read_rows)(vec *out, const real *rows, const int64_t *token, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const int count = lanes_before(n, j);
        vec square[LANES];
        PRAGMA(GCC unroll 16)
        for (int i = 0; i < LANES; i++)
            square[i] = load_part(rows + (token[i] < 0 ? 0 : token[i]) * n + j, count);
        transpose(square);
        PRAGMA(GCC unroll 16)
        for (int i = 0; i < LANES; i++) out[j + i] = square[i];
    }
}

/* Undo read_rows. An idle lane writes nothing. */
INLINE void ISA(write_rows)(real *rows, const vec *x, const int64_t *token, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        const int count = lanes_before(n, j);
        vec square[LANES];
        PRAGMA(GCC unroll 16)
        for (int i = 0; i < LANES; i++) square[i] = x[j + i];
        transpose(square);
        PRAGMA(GCC unroll 16)
        for (int i = 0; i < LANES; i++)
            if (token[i] >= 0) store_part(rows + token[i] * n + j, square[i], count);
    }
}

/* Write emission, alpha, shift and inverse for step t. */
INLINE void ISA(forward_step)(const Lanes *batch, ptrdiff_t t) {
    const ptrdiff_t n = batch->n_labels;
    vec *alpha = (vec *)batch->alpha + t * batch->stride;
    vec *emission = (vec *)batch->emission + t * batch->stride;
    const ptrdiff_t n_cells = batch->n_cells;
    const ptrdiff_t n_states = batch->n_states;
    /* Without edge features, all histories share the emission of a label. */
    const ptrdiff_t n_scores = batch->edge_counts ? n_cells : n;
    vec *scores = batch->row;
    vec *values = batch->row; /* Each takes the place of its score. */
    const vec *arriving = batch->message;
    vec *inverse = batch->inverse;
    const vec follows = ((vec *)batch->follows)[t];
    const vec previous_inverse = t ? inverse[t - 1] : splat(0);
    const double ln_2 = 0.6931471805599453;
    const vec log_floor = splat((real)(-floor_bits(sizeof(real)) * ln_2));

    ISA(read_rows)(scores, batch->unary, batch->token + t * LANES, n);
    for (ptrdiff_t s = n; s < n_scores; s++) scores[s] = scores[s - n];
    if (batch->edge_counts) ISA(mix_edges)(batch, t, scores, 0);
    vec shift = scores[0];
    for (ptrdiff_t s = 1; s < n_scores; s++) shift = vmax(shift, scores[s]);
    if (t) ISA(arrive)(batch, t);

    for (ptrdiff_t s = 0; s < n_cells; s++) {
        const vec opens = splat(s >= n_cells - n); /* A first token has the last history. */
        const vec factor =
            s < n_scores ? normal_exp(vmax(log_floor, scores[s] - shift)) : emission[s - n];
        emission[s] = factor;
        values[s] = WHERE(follows > 0, arriving[s] * previous_inverse, opens) * factor;
    }

    vec sum = splat(0);
    for (ptrdiff_t s = 0; s < n_states; s++) {
        vec state = values[s];
        for (ptrdiff_t cell = s + n_states; cell < n_cells; cell += n) state += values[cell];
        alpha[s] = state;
        sum += state;
    }
    ((vec *)batch->shift)[t] = shift;
    inverse[t] = 1 / sum;
}

/* Write the nodes and beta_sum for step t. `message` carries emission * beta to the step before.
 * In emission[t] this leaves y, for the edge marginals alpha[t - 1][g] * table[g][j] * y[j]. */
INLINE void ISA(backward_step)(const Lanes *batch, ptrdiff_t t) {
    const ptrdiff_t n = batch->n_labels;
    const vec *alpha = (vec *)batch->alpha + t * batch->stride;
    vec *emission = (vec *)batch->emission + t * batch->stride;
    vec *beta = batch->row;
    vec *row = batch->row; /* The marginals take the place of beta. */
    vec *message = batch->message;
    const vec *follows = batch->follows;
    const vec *inverses = batch->inverse;
    const vec goes_on = follows[t + 1];
    const vec inverse = inverses[t];
    const vec weight = ((vec *)batch->weight)[t];
    /* No edge leads into the first token of a sequence. */
    const vec edge_scale = t ? WHERE(follows[t] > 0, weight * inverses[t - 1], splat(0)) : splat(0);

    for (ptrdiff_t h = 0; h < batch->n_tables; h++)
        ISA(product)(beta + h, batch->n_tables, message + h * n, 1,
                     (real *)batch->transposed_panels + h * batch->n_rows * n, n, batch->n_rows);
    vec beta_sum = splat(0);
    for (ptrdiff_t s = 0; s < batch->n_states; s++) {
        beta[s] = WHERE(goes_on > 0, beta[s], splat(1)) * inverse;
        beta_sum += beta[s];
    }
    for (ptrdiff_t s = batch->n_states; s < batch->n_cells; s++) beta[s] = beta[s - n];
    /* Nothing arrives at a first token's history, so that part of `message` stays 0. */
    for (ptrdiff_t s = 0; s < batch->n_tables * n; s++) {
        message[s] = emission[s] * beta[s];
        emission[s] = message[s] * edge_scale;
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        vec node = alpha[j] * beta[j];
        for (ptrdiff_t s = j + n; s < batch->n_states; s += n) node += alpha[s] * beta[s];
        row[j] = node * weight;
    }
    ((vec *)batch->beta_sum)[t] = beta_sum;
    ISA(write_rows)(batch->nodes, row, batch->token + t * LANES, n);
}

/* out[g][j] += the sum over steps and lanes of x[g * x_gap] * y[j], for a tile of at most 4 x 4. */
INLINE void ISA(edge_tile)(const int n_rows, const int n_columns, double *out, ptrdiff_t n,
                           const vec *x, ptrdiff_t x_gap, const vec *y, ptrdiff_t stride,
                           ptrdiff_t n_steps) {
    vec sum[16];
    real totals[16];
    PRAGMA(GCC unroll 16)
    for (int cell = 0; cell < 16; cell++) sum[cell] = splat(0);
    for (ptrdiff_t t = 0; t < n_steps; t++, x += stride, y += stride)
        for (int g = 0; g < n_rows; g++)
            for (int j = 0; j < n_columns; j++) sum[4 * g + j] += x[g * x_gap] * y[j];
    PRAGMA(GCC unroll 16)
    for (int cell = 0; cell < 16; cell += LANES) AT(totals + cell) = sum_each(sum + cell);
    for (int g = 0; g < n_rows; g++)
        for (int j = 0; j < n_columns; j++) out[g * n + j] += totals[4 * g + j];
}

/* Add to `outer` the edges of table h into the steps from `first` >= 1 up to `stop`. */
static void ISA(add_edges)(const Lanes *batch, ptrdiff_t h, ptrdiff_t first, ptrdiff_t stop) {
    const ptrdiff_t n = batch->n_labels;
    const ptrdiff_t stride = batch->stride;
    const ptrdiff_t gap = batch->n_tables;
    /* Only AVX-512 has enough registers for the sums of 4 x 4. */
    const int tile_width = LANES == BY_PRECISION(16, 8) ? 4 : 3;
    const vec *x = (vec *)batch->alpha + (first - 1) * stride + h;
    const vec *y = (vec *)batch->emission + first * stride + h * n;
    for (ptrdiff_t g = 0; g < batch->n_rows; g += 4)
        for (ptrdiff_t j = 0; j < n; j += tile_width) {
            const ptrdiff_t n_rows = batch->n_rows - g < 4 ? batch->n_rows - g : 4;
            const ptrdiff_t n_columns = n - j < tile_width ? n - j : tile_width;
            double *out = batch->outer + (h * batch->n_rows + g) * n + j;
            /* Each shape of tile is a case of its own, with constant bounds. */
            switch (4 * n_rows + n_columns) {
#define CASE(rows, columns)                                                                       \
    case 4 * rows + columns:                                                                      \
        if (columns <= tile_width)                                                                \
            ISA(edge_tile)(rows, columns, out, n, x + g * gap, gap, y + j, stride, stop - first); \
        break;
#define CASES(rows) CASE(rows, 1) CASE(rows, 2) CASE(rows, 3) CASE(rows, 4)
                CASES(1) CASES(2) CASES(3) CASES(4)
#undef CASES
#undef CASE
            }
        }
}

/* Add to `outer` and `edge_counts` the edges into the steps from `first` >= 1 up to `stop`. */
static void ISA(count_edges)(const Lanes *batch, ptrdiff_t first, ptrdiff_t stop) {
    for (ptrdiff_t h = 0; h < batch->n_tables; h++) ISA(add_edges)(batch, h, first, stop);
    for (ptrdiff_t t = first; t < stop && batch->edge_counts; t++) {
        const vec *y = (vec *)batch->emission + t * batch->stride;
        vec *marginals = batch->message;
        ISA(arrive)(batch, t);
        for (ptrdiff_t s = 0; s < batch->n_tables * batch->n_labels; s++) marginals[s] *= y[s];
        ISA(mix_edges)(batch, t, marginals, 1);
    }
}

/* Do some steps of a stage. Those of the backward stage are counted from the end. */
static void ISA(run_steps)(const Lanes *batch, int stage, ptrdiff_t first, ptrdiff_t stop) {
    /* The compiler can keep a copy in registers, since no store of a vector can change it. */
    const Lanes copy = *batch;
#if SKCRF_HAS_WIDE_KERNELS /* Subnormal numbers are slow, and too small to matter. */
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
#endif
    if (stage == FORWARD_STAGE)
        for (ptrdiff_t t = first; t < stop; t++) ISA(forward_step)(&copy, t);
    else if (stage == BACKWARD_STAGE)
        for (ptrdiff_t t = first; t < stop; t++) ISA(backward_step)(&copy, copy.n_steps - 1 - t);
    else
        ISA(count_edges)(batch, first ? first : 1, stop);
#if SKCRF_HAS_WIDE_KERNELS
    _mm_setcsr(mode);
#endif
}
