/* The arithmetic on the columns of a tile, compiled once for each instruction set.
 *
 * A tile is `width` columns of `n_rows` scores, one after the other, padded to whole vectors. For
 * each column this finds peak = max(scores), and if asked, total = sum(exp(scores - peak)), so that
 * the log of the sum of exp(scores) is peak + log(total). */

INLINE double ISA(column_peak)(const double *column, ptrdiff_t n_rows) {
    ptrdiff_t row = 0;
    vec peaks = splat(column[0]);
    for (; row + LANES <= n_rows; row += LANES) peaks = vmax(peaks, AT(column + row));
    double peak = row ? lane_max(peaks) : column[0];
    for (; row < n_rows; row++) peak = peak > column[row] ? peak : column[row];
    return peak;
}

INLINE double ISA(column_sum)(const double *column, ptrdiff_t n_rows) {
    ptrdiff_t row = 0;
    vec sums = splat(0);
    for (; row + LANES <= n_rows; row += LANES) sums += AT(column + row);
    double total = row ? lane_sum(sums) : 0;
    for (; row < n_rows; row++) total += column[row];
    return total;
}

INLINE void ISA(reduce)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                        double *totals) {
    for (ptrdiff_t i = 0; i < width; i++) peaks[i] = ISA(column_peak)(scores + i * n_rows, n_rows);
    if (!totals) return;
    for (ptrdiff_t i = 0; i < width; i++) {
        double peak = peaks[i];
        for (ptrdiff_t row = 0; row < n_rows; row++) scores[i * n_rows + row] -= peak;
    }
    /* The vectors run across the columns, so that short ones fill them too. A column of -inf has
     * become NaN, for which vexp gives 0. */
    for (ptrdiff_t cell = 0; cell < n_rows * width; cell += LANES)
        AT(scores + cell) = vexp(AT(scores + cell));
    for (ptrdiff_t i = 0; i < width; i++) totals[i] = ISA(column_sum)(scores + i * n_rows, n_rows);
}

/* Find each column's peak. With `totals`, turn the column into exp(score - peak), and add it up.
 * Short columns are given a constant length, so that their loops unroll. */
static void ISA(reduce_tile)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                             double *totals) {
    if (n_rows == 2) ISA(reduce)(scores, 2, width, peaks, totals);
    else if (n_rows == 3) ISA(reduce)(scores, 3, width, peaks, totals);
    else ISA(reduce)(scores, n_rows, width, peaks, totals);
}
