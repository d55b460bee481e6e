/* The arithmetic on the columns of a tile, compiled once for each instruction set.
 *
 * A tile is `width` columns of `n_rows` scores, one after the other, padded to whole vectors. For
 * each column this finds peak = max(scores), and if asked, total = sum(exp(scores - peak)), so that
 * the log of the sum of exp(scores) is peak + log(total). Message passing on pairwise graphs
 * uses it too, for its rows of scores. */

#include "log.h"

/* Write the logarithms of n positive numbers, which are padded to whole vectors. */
static void ISA(take_logs)(const double *values, ptrdiff_t n, double *logs) {
    for (ptrdiff_t at = 0; at < n; at += LANES)
        store_part(logs + at, ISA(vlog)(AT(values + at)), lanes_before(n, at));
}

INLINE void ISA(reduce)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                        double *totals) {
    for (ptrdiff_t i = 0; i < width; i++) {
        double *column = scores + i * n_rows;
        double peak = column[0];
        for (ptrdiff_t row = 1; row < n_rows; row++) peak = peak > column[row] ? peak : column[row];
        peaks[i] = peak;
        if (totals)
            for (ptrdiff_t row = 0; row < n_rows; row++) column[row] -= peak;
    }
    if (!totals) return;
    /* The vectors run across the columns, so that short ones fill them too. A column of -inf has
     * become NaN, for which vexp gives 0. */
    for (ptrdiff_t cell = 0; cell < n_rows * width; cell += LANES)
        AT(scores + cell) = vexp(AT(scores + cell));
    for (ptrdiff_t i = 0; i < width; i++) {
        double total = 0;
        for (ptrdiff_t row = 0; row < n_rows; row++) total += scores[i * n_rows + row];
        totals[i] = total;
    }
}

/* Find each column's peak. With `totals`, turn the column into exp(score - peak), and add it up.
 * Short columns are given a constant length, so that their loops unroll. */
static void ISA(reduce_tile)(double *scores, ptrdiff_t n_rows, ptrdiff_t width, double *peaks,
                             double *totals) {
    if (n_rows == 2) ISA(reduce)(scores, 2, width, peaks, totals);
    else if (n_rows == 3) ISA(reduce)(scores, 3, width, peaks, totals);
    else ISA(reduce)(scores, n_rows, width, peaks, totals);
}
