/* The logarithm of a vector, for a header that `each_isa.h` compiles. */

/* Return log(x) of a positive normal number. Write x = 2^k m, with m from sqrt(1/2) to sqrt(2), and
 * s = (m - 1) / (m + 1). Then log x = k log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
 *
 * Adding the bits of 1 less those of sqrt(1/2) leaves k, plus the bias, in the exponent's field.
 * That integer becomes a real when it is put in the lowest bits of 2^52, or of 2^23 for a float,
 * and that number is taken off again. The series is summed in parts that can overlap. */
INLINE vec ISA(vlog)(vec x) {
#if LANES == 1
    return (real)log(x);
#elif !defined(SKCRF_SINGLE)
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    bits moved = (bits)x + (0x3ff0000000000000 - root_half);
    vec k = (vec)((moved >> 52) | 0x4330000000000000) - (0x1p52 + 1023);
    vec m = (vec)((moved & 0xfffffffffffff) + root_half);
    vec s = (m - 1) / (m + 1);
    vec z = s * s;
    vec z2 = z * z;
    vec z4 = z2 * z2;
    vec low = (2 + z * (2. / 3)) + z2 * (2. / 5 + z * (2. / 7));
    vec middle = (2. / 9 + z * (2. / 11)) + z2 * (2. / 13 + z * (2. / 15));
    return k * 0.6931471805599453 + s * (low + z4 * (middle + z4 * (2. / 17 + z * (2. / 19))));
#else
    const uint32_t root_half = 0x3f3504f3;
    bits moved = (bits)x + (0x3f800000 - root_half);
    vec k = (vec)((moved >> 23) | 0x4b000000) - (0x1p23f + 127);
    vec m = (vec)((moved & 0x7fffff) + root_half);
    vec s = (m - 1) / (m + 1);
    vec z = s * s;
    return k * 0.69314718f + s * ((2 + z * (2.f / 3)) + z * z * (2.f / 5 + z * (2.f / 7)));
#endif
}
