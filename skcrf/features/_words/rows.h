/* The dense sums of _scorer.pyx. Each is taken in one order, whatever lies beside it in memory. */

/* out[j] = sum_i rows[i][j], for j < n. The rows are read in whole vectors, so seven more doubles
 * must follow each. */
static void ISA(sum_rows)(double *out, ptrdiff_t n, const double *const *rows, ptrdiff_t n_rows) {
    for (ptrdiff_t j = 0; j < n; j += LANES) {
        vec sum = splat(0);
        for (ptrdiff_t i = 0; i < n_rows; i++) sum += AT(rows[i] + j);
        store_part(out + j, sum, lanes_before(n, j));
    }
}
