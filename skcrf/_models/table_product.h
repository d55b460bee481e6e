/* The product of the tokens' tabled features with the table of their weights, and its transpose.
 *
 *     cells[t] = table[0] + sum of value * table[row] over the entries of token t
 *
 * `cells` has the shape (n_tokens, n_labels). `table` has the shape (n_rows, width), where the width
 * is n_labels padded to whole vectors. The transpose adds each token's cells to the same rows. */
#ifndef SKCRF_TABLED
#define SKCRF_TABLED
typedef struct {
    ptrdiff_t n_tokens, n_labels, width, n_rows;
    const int64_t *indptr; /* Token t has the entries from indptr[t] up to indptr[t + 1]. */
    const int32_t *rows;   /* Each entry has a row of the table, */
    const double *values;  /* and a value. This is NULL if every value is 1. */
} Tabled;
#endif

/* Ask the cache for the row of a later entry, if that is among the first n_entries. */
INLINE void ISA(fetch_ahead)(const Tabled *x, int64_t entry, int64_t n_entries, const real *table,
                             int n_vectors) {
    const int64_t later = entry + 24;
    if (later < n_entries)
        for (size_t byte = 0; byte < n_vectors * sizeof(vec); byte += 64)
            SKCRF_PREFETCH((const char *)(table + x->rows[later] * x->width) + byte);
}

/* Do the product for one tile: the n_vectors vectors of labels that begin at `column`. A tile is
 * narrow enough for a token's sums to stay in registers. The three `const int` arguments are
 * constants at each call, so the compiler makes a copy without their branches. */
INLINE void ISA(product_tile)(const int n_vectors, ptrdiff_t column, const int transposed,
                              const int has_values, Tabled x, real *table, real *cells) {
    /* The rows of `cells` are not padded, so the last vector may be only partly there. */
    const int last = n_vectors - 1;
    const ptrdiff_t n_left = x.n_labels - column - last * LANES;
    const int in_last = n_left < LANES ? (int)n_left : LANES;
    const int fits_cache = x.n_rows * x.width * sizeof(real) < 1 << 20;
    const int64_t n_fetched = fits_cache ? 0 : x.indptr[x.n_tokens];
    vec own[8], intercept[8];
    table += column;
    cells += column;
    for (int v = 0; v < n_vectors; v++)
        intercept[v] = transposed ? splat(0) : AT(table + v * LANES);
    for (ptrdiff_t t = 0; t < x.n_tokens; t++) {
        for (int v = 0; v < n_vectors; v++) {
            if (transposed) {
                own[v] = load_part(cells + v * LANES, v < last ? LANES : in_last);
                intercept[v] += own[v];
            } else
                own[v] = intercept[v];
        }
        const int64_t end = x.indptr[t + 1];
        for (int64_t entry = x.indptr[t]; entry < end; entry++) {
            real *row = table + x.rows[entry] * x.width;
            const real value = has_values ? (real)x.values[entry] : 1;
            ISA(fetch_ahead)(&x, entry, n_fetched, table, n_vectors);
            for (int v = 0; v < n_vectors; v++) {
                if (transposed) AT(row + v * LANES) += value * own[v];
                else own[v] += value * AT(row + v * LANES);
            }
        }
        if (!transposed)
            for (int v = 0; v < n_vectors; v++)
                store_part(cells + v * LANES, own[v], v < last ? LANES : in_last);
        cells += x.n_labels;
        /* The intercept's gradient has a term from every token. Short sums round off less. */
        if (transposed && (t % 256 == 255 || t == x.n_tokens - 1))
            for (int v = 0; v < n_vectors; v++) {
                AT(table + v * LANES) += intercept[v];
                intercept[v] = splat(0);
            }
    }
}

static void ISA(table_product)(Tabled x, int transposed, void *table, void *cells) {
#define TILES(transposed, has_values) \
    FOR_EACH_TILE(x.width, ISA(product_tile), transposed, has_values, x, table, cells)
    if (transposed && x.values) TILES(1, 1)
    else if (transposed) TILES(1, 0)
    else if (x.values) TILES(0, 1)
    else TILES(0, 0)
#undef TILES
}
