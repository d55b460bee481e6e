/* A tile is `width` columns of `n_rows` scores, one after the other, padded to whole vectors. */

INLINE void ISA(peaks_of)(const double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks) {
    for (ptrdiff_t i = 0; i < width; i++, scores += n_rows) {
        ptrdiff_t row = 0;
        vec most = splat(scores[0]);
        for (; row + LANES <= n_rows; row += LANES) most = vmax(most, AT(scores + row));
        double peak = row ? lane_max(most) : scores[0];
        for (; row < n_rows; row++) peak = peak > scores[row] ? peak : scores[row];
        peaks[i] = peak;
    }
}

INLINE void ISA(weights_of)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, const double *peaks,
                            double *totals) {
    for (ptrdiff_t i = 0; i < width; i++) {
        double peak = peaks[i];
        for (ptrdiff_t row = 0; row < n_rows; row++) scores[i * n_rows + row] -= peak;
    }
    for (ptrdiff_t cell = 0; cell < n_rows * width; cell += LANES)
        AT(scores + cell) = vexp(AT(scores + cell)); /* A forbidden column is NaN, and gives 0. */
    for (ptrdiff_t i = 0; i < width; i++, scores += n_rows) {
        ptrdiff_t row = 0;
        vec sums = splat(0);
        for (; row + LANES <= n_rows; row += LANES) sums += AT(scores + row);
        double total = row ? lane_sum(sums) : 0;
        for (; row < n_rows; row++) total += scores[row];
        totals[i] = total;
    }
}

INLINE void ISA(reduce)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                        double *totals) {
    ISA(peaks_of)(scores, n_rows, width, peaks);
    if (totals) ISA(weights_of)(scores, n_rows, width, peaks, totals);
}

/* Find each column's peak. With `totals`, turn the column into exp(score - peak), and add it up.
 * Short columns have a constant length, so that their loops unroll. */
static void ISA(reduce_tile)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                             double *totals) {
    if (n_rows == 2) ISA(reduce)(scores, 2, width, peaks, totals);
    else if (n_rows == 3) ISA(reduce)(scores, 3, width, peaks, totals);
    else ISA(reduce)(scores, n_rows, width, peaks, totals);
}
