/* Arithmetic on vectors of LANES doubles. each_isa.h includes this once per instruction set. */
#define vec ISA(vec)
#define bits ISA(bits)
#define splat ISA(splat)
#define vmax ISA(vmax)
#define vmin ISA(vmin)
#define vexp ISA(vexp)
#define lane_sum ISA(lane_sum)
#define lane_max ISA(lane_max)
#define copy_row ISA(copy_row)

#undef WHERE
#undef LANE
#if LANES > 1
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
#define WHERE(test, yes, no) ((vec)(((bits)(test) & (bits)(yes)) | (~(bits)(test) & (bits)(no))))
#define LANE(x, i) (x)[i]
#else
typedef double vec;
#define WHERE(test, yes, no) ((test) ? (yes) : (no))
#define LANE(x, i) (x)
#endif

/* The vector that starts at a pointer to doubles. */
#define AT(pointer) (*(vec *)(pointer))

/* Cut `width` doubles into tiles of up to eight vectors, and call tile(n_vectors, column, ...)
 * on each with a constant n_vectors, so that the tile's running sums stay in registers. */
#define FOR_EACH_TILE(width, tile, ...)                                  \
    for (ptrdiff_t column = 0; column < (width); column += 8 * LANES)    \
        switch (((width) - column) / LANES) {                            \
            case 1: tile(1, column, __VA_ARGS__); break;                 \
            case 2: tile(2, column, __VA_ARGS__); break;                 \
            case 3: tile(3, column, __VA_ARGS__); break;                 \
            case 4: tile(4, column, __VA_ARGS__); break;                 \
            case 5: tile(5, column, __VA_ARGS__); break;                 \
            case 6: tile(6, column, __VA_ARGS__); break;                 \
            case 7: tile(7, column, __VA_ARGS__); break;                 \
            default: tile(8, column, __VA_ARGS__);                       \
        }

INLINE vec splat(double x) {
    vec zero = {0};
    return x - zero;
}

#if LANES == 4 /* the compiler does not find these instructions itself */
INLINE vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
#else
INLINE vec vmax(vec a, vec b) { return WHERE(a > b, a, b); }
INLINE vec vmin(vec a, vec b) { return WHERE(a < b, a, b); }
#endif

INLINE double lane_sum(vec x) {
    double sum = LANE(x, 0);
    for (int i = 1; i < LANES; i++) sum += LANE(x, i);
    return sum;
}

INLINE double lane_max(vec x) {
    double top = LANE(x, 0);
    for (int i = 1; i < LANES; i++) top = LANE(x, i) > top ? LANE(x, i) : top;
    return top;
}

/* Copy n doubles, and touch nothing beyond them. */
INLINE void copy_row(double *to, const double *from, ptrdiff_t n) {
    ptrdiff_t j = 0;
    for (; j + LANES <= n; j += LANES) AT(to + j) = AT(from + j);
    for (int i = 0; i < LANES - 1; i++)
        if (j + i < n) to[j + i] = from[j + i];
}

/* exp(x) for x <= 0, to two units in the last place; 0 below -700, at -inf and at NaN. */
INLINE vec vexp(vec x) {
#if LANES > 1
    /* x = k ln 2 + r. Adding 1.5 * 2^52 rounds k to an integer and leaves it in the low bits. */
    vec rounded = x * 1.4426950408889634 + 0x1.8p52, k = rounded - 0x1.8p52;
    vec r = x - k * 0x1.62e42fee00000p-1 - k * 0x1.a39ef35793c76p-33;
    vec r2 = r * r, r4 = r2 * r2;
    /* Taylor's series to r^12, in three independent parts. */
    vec low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
    vec middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
    vec high = (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800 + r * (1. / 39916800));
    vec series = low + r4 * (middle + r4 * (high + r4 * (1. / 479001600)));
    return WHERE(x > -700, (bits)series + ((bits)rounded << 52), splat(0));
#else
    return x > -700 ? exp(x) : 0;
#endif
}
