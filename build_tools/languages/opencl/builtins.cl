// Replacements for the built-in functions that clspv gets wrong. builtins.py says which calls come here.
//
// This text is compiled once for each type that a kernel needs, with T as that type, BITS as its size, and
// FOR_ and its name defined. A call to a built-in from here reaches clspv's own version.

#if defined FOR_half || defined FOR_float || defined FOR_double

#define T4 JOIN(T, 4)

// SPIR-V's FSign, Step, FMin, FMax and conversions leave NaN undefined, or lose the sign of zero.
FUNCTION T nan_to_zero(T x) { return isnan(x) ? (T)0 : x; }
FUNCTION T fixed_step(T edge, T x) { return x < edge ? 0 : 1; }
FUNCTION T fixed_sign(T x) { return x > 0 ? (T)1 : x < 0 ? (T)-1 : isnan(x) ? (T)0 : x; }
FUNCTION T fixed_fdim(T x, T y) { return x <= y ? (T)0 : x - y; }
FUNCTION T fixed_maxmag(T x, T y) { return fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y); }
FUNCTION T fixed_minmag(T x, T y) { return fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y); }

FUNCTION T fixed_round(T x) {
    return fabs(x - trunc(x)) >= (T)0.5 ? trunc(x) + (T)(x < 0 ? -1 : 1) : trunc(x);
}

FUNCTION T fixed_fract(T x, T *whole) {
    const T below_one = BITS == 16 ? 0x1.ffcp-1 : BITS == 32 ? 0x1.fffffep-1 : 0x1.fffffffffffffp-1;
    *whole = floor(x);
    T rest = x - *whole;
    return x == 0 || isinf(x) ? copysign((T)0, x) : rest > below_one ? below_one : rest;
}

// The specification gives the sign of each of their zeros.
FUNCTION T fixed_sinpi(T x) { return x == trunc(x) && !isinf(x) ? copysign((T)0, x) : sinpi(x); }
FUNCTION T fixed_cospi(T x) { return fabs(x - trunc(x)) == (T)0.5 ? (T)0 : cospi(x); }

FUNCTION T fixed_tanpi(T x) {
    bool is_odd = x * (T)0.5 != trunc(x * (T)0.5);
    return x == trunc(x) && !isinf(x) ? copysign((T)0, is_odd ? -x : x) : tanpi(x);
}

// Some of clspv's functions convert NaN or a huge number to int. The optimiser takes that as undefined if it
// is a constant, and drops the code that follows.
#define BOUNDED(f, at_zero) \
    FUNCTION T fixed_##f(T x) { return isnan(x) ? x : x == 0 ? at_zero : f(clamp(x, -1200.0, 1200.0)); }
#define BOUNDED_POWER(f) \
    FUNCTION T fixed_##f(T x, int n) { return n == 1 ? x : f(x, n > 0x7fffff00 ? 0x7fffff00 | n & 1 : n); }
#if BITS == 64
BOUNDED(erfc, 1) BOUNDED(exp, 1) BOUNDED(exp10, 1) BOUNDED(expm1, x) BOUNDED(tanh, x)
FUNCTION double fixed_exp2(double x) { return isnan(x) ? x : x >= 1024 ? INFINITY : exp2(fmax(x, -1200.0)); }
#else
FUNCTION T fixed_expm1(T x) { return x < -100 ? -1 : expm1(x); }
BOUNDED_POWER(pown) BOUNDED_POWER(rootn)
#endif

FUNCTION T fixed_lgamma_r(T x, int *sign) {
    T y = lgamma_r(x, sign);
    return isinf(x) ? (T)INFINITY : BITS > 16 && fabs(x) < (T)1e-18 ? -log(fabs(x)) : y;
}

FUNCTION T fixed_lgamma(T x) {
    int sign;
    return fixed_lgamma_r(x, &sign);
}

#if BITS > 16

// clspv's takes exp(lgamma(x)), which loses most of the digits of a large result.
FUNCTION T fixed_tgamma(T x) {
    if (!(x >= 0) && !(x > floor(x))) return NAN;
    if (x == 0) return copysign((T)INFINITY, x);
    if (fabs(x) > 12) {  // Stirling's series, with the power split in two so that it stays finite
        T y = fmin(fabs(x), (T)(BITS == 32 ? 42 : 200)), r = 1 / y, series = (T)(1.0 / 156);
#define TERM(c) series = fma(series, r * r, (T)(c));
        TERM(-691.0 / 360360) TERM(1.0 / 1188) TERM(-1.0 / 1680)
        TERM(1.0 / 1260) TERM(-1.0 / 360) TERM(1.0 / 12)
#undef TERM
        T root = pow(y, y * (T)0.5 - (T)0.25);
        T rest = root * exp(-y) * exp(series * r) * (T)2.5066282746310005;
        return x > 0 ? rest * root : (T)M_PI / (y * sinpi(x) * rest) / root;
    }
    // A Chebyshev fit of (1 / tgamma(1 + t) - 1) / t for |t| <= 0.5, and then the recurrence.
    T n = rint(x), t = x - n, fit = (T)5.1041498417163275e-09, product = 1;
#define TERM(c) fit = fma(fit, t, (T)(c));
    TERM(4.939580133523849e-09) TERM(-2.056750434568255e-07) TERM(1.1335045480626792e-06)
    TERM(-1.250484796492716e-06) TERM(-2.01349556850396e-05) TERM(0.0001280502813722699)
    TERM(-0.00021524166229467653) TERM(-0.0011651675917944975) TERM(0.007218943245911072)
    TERM(-0.00962197152787899) TERM(-0.04219773455552084) TERM(0.1665386113822915)
    TERM(-0.042002635034095515) TERM(-0.6558780715202539) TERM(0.5772156649015329) TERM(1)
#undef TERM
    for (T k = n > 0 ? 1 : n; k < (n > 0 ? n : 1); k += 1) product *= t + k;
    return n > 0 ? product / fit : 1 / (product * fit);
}

// SPIR-V's Normalize overflows, underflows and divides zero by zero.
FUNCTION T4 fixed_normalize(T4 v) {
    T largest = fmax(fmax(fabs(v.x), fabs(v.y)), fmax(fabs(v.z), fabs(v.w)));
    if (isinf(largest)) v = isinf(v) ? copysign((T4)1, v) : v * (T)0, largest = 1;
    T up = largest < (T)(BITS == 32 ? 0x1p-40 : 0x1p-400) ? (T)(BITS == 32 ? 0x1p100 : 0x1p800) : 1;
    T down = largest > (T)(BITS == 32 ? 0x1p62 : 0x1p510) ? (T)(BITS == 32 ? 0x1p-66 : 0x1p-514) : 1;
    T4 scaled = v * (up * down);
    T squares = dot(scaled, scaled);
    return squares == 0 ? v : v * up * rsqrt(squares) * down;
}

#endif
#if BITS == 32

FUNCTION float4 fixed_fast_normalize(float4 v) { return dot(v, v) == 0 ? v : v * rsqrt(dot(v, v)); }

// The 32 bits of 2 / pi that start at a position, where the first after the point has position 32.
FUNCTION uint two_over_pi(uint position) {
    const uint8 words = (uint8)(0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab);
    uint word = position / 32, shift = position % 32;
    uint2 pair = word < 4 ? word < 2 ? word < 1 ? words.s01 : words.s12 : word < 3 ? words.s23 : words.s34
                          : word < 5 ? words.s45 : word < 6 ? words.s56 : words.s67;
    return pair.x << shift | pair.y >> 1 >> (31 - shift);
}

// Returns x - quarters * pi / 2, for x >= 0. clspv's way needs a fused fma, which Vulkan does not promise.
FUNCTION float reduce_angle(float x, uint *quarters) {
    if (x < 400) {  // Cody and Waite: n has 8 bits and the first three parts of pi / 2 have 16
        float n = rint(x * M_2_PI_F);
        *quarters = n;
        return x - n * 0x1.922p+0f + n * 0x1.2aeep-18f + n * 0x1.e974p-35f - n * 0x1.1a6264p-54f;
    }
    // Payne and Hanek: x * 2 / pi modulo 4, as a fixed-point number of 64 bits.
    uint digits = as_uint(x) & 0x7fffff | 0x800000, start = (as_uint(x) >> 23) - 120;
    uint middle = two_over_pi(start + 32), low = digits * middle + mul_hi(digits, two_over_pi(start + 64));
    uint high = digits * two_over_pi(start) + mul_hi(digits, middle) + (low < digits * middle);
    *quarters = (high + 0x20000000) >> 30;
    high -= *quarters << 30;
    bool is_negative = as_int(high) < 0;
    if (is_negative) high = ~high, low = ~low;
    uint zeros = clz(high | 1), top = high << zeros | low >> (32 - zeros);
    float head = top >> 20, tail = (top & 0xfffff) * 0x1p-20f;
    float size = head * 0x1.922p+0f + (head * -4.45445510e-06f + tail * M_PI_2_F);
    return x < INFINITY ? (is_negative ? -size : size) * as_float((117 - zeros) << 23) : NAN;
}

FUNCTION float fixed_sincos(float x, float *cosine) {
    uint quarters;
    float r = reduce_angle(fabs(x), &quarters), q = r * r;
    float s = fma(fma(fma(q, 1.0f / 362880, -1.0f / 5040), q, 1.0f / 120), q, -1.0f / 6);
    float c = fma(fma(fma(q, -1.0f / 3628800, 1.0f / 40320), q, -1.0f / 720), q, 1.0f / 24);
    s = fma(s * q, r, r), c = fma(fma(c, q, -0.5f), q, 1);
    *cosine = as_float(as_uint(quarters & 1 ? s : c) ^ ((quarters + 1) & 2) << 30);
    return as_float(as_uint(quarters & 1 ? c : s) ^ (quarters << 30 ^ as_uint(x)) & 0x80000000);
}

FUNCTION float fixed_sin(float x) {
    float cosine;
    return fixed_sincos(x, &cosine);
}

FUNCTION float fixed_cos(float x) {
    float cosine;
    fixed_sincos(x, &cosine);
    return cosine;
}

FUNCTION float fixed_tan(float x) {
    float cosine, sine = fixed_sincos(x, &cosine);
    return sine / cosine;
}

#define fixed_half_sin fixed_sin
#define fixed_half_cos fixed_cos
#define fixed_half_tan fixed_tan

#elif BITS == 16

FUNCTION half fixed_sin(half x) { return fixed_sin((float)x); }
FUNCTION half fixed_cos(half x) { return fixed_cos((float)x); }
FUNCTION half fixed_tan(half x) { return fixed_tan((float)x); }
FUNCTION half fixed_sincos(half x, half *cosine) { return *cosine = fixed_cos(x), fixed_sin(x); }

// Arithmetic in half has too little range or precision for these.
FUNCTION half fixed_tgamma(half x) { return fixed_tgamma((float)x); }
FUNCTION half fixed_rsqrt(half x) { return rsqrt((float)x); }
FUNCTION half fixed_length(half4 v) { return fast_length(convert_float4(v)); }
FUNCTION half fixed_distance(half4 u, half4 v) { return fast_distance(convert_float4(u), convert_float4(v)); }
FUNCTION half4 fixed_normalize(half4 v) { return convert_half4(fixed_normalize(convert_float4(v))); }

// Vulkan lets a driver round the product. In float it is exact, and a sum rounded to odd rounds rightly.
FUNCTION half fixed_fma(half a, half b, half c) {
    float product = (float)a * (float)b, sum = product + c, part = sum - product;
    float error = (product - (sum - part)) + (c - part);
    int bits = as_int(sum), toward_zero = bits + ((bits ^ as_int(error)) >> 31);
    return fabs(error) > 0 ? as_float(toward_zero | 1) : sum;
}

#elif BITS == 64

#define KEEP_ZERO(f) FUNCTION double fixed_##f(double x) { return x == 0 ? x : f(x); }
KEEP_ZERO(asin) KEEP_ZERO(asinpi) KEEP_ZERO(atan) KEEP_ZERO(atanpi)
KEEP_ZERO(sin) KEEP_ZERO(tan) KEEP_ZERO(erf)

FUNCTION double fixed_sincos(double x, double *cosine) {
    double sine = sincos(x, cosine);
    return x == 0 ? x : sine;
}

FUNCTION double fixed_cos(double x) { return cos(x); }  // only vectors of three fail
FUNCTION double fixed_degrees(double x) { return x * (180 / M_PI); }
FUNCTION double fixed_radians(double x) { return x * (M_PI / 180); }
FUNCTION double fixed_nan(ulong code) { return as_double(code | 0x7ff8000000000000); }
FUNCTION int fixed_signbit(double x) { return as_long(x) < 0; }

FUNCTION double fixed_ldexp(double x, int n) { return isfinite(x) ? ldexp(x, clamp(n, -2200, 2200)) : x; }

// clspv's go wrong for a power so large that infinity would give the same result.
FUNCTION double huge_to_infinity(double x, double y) { return fabs(y) > 0x1p63 && x != 1 ? y * INFINITY : y; }
FUNCTION double fixed_pow(double x, double y) { return pow(x, huge_to_infinity(x, y)); }
FUNCTION double fixed_powr(double x, double y) { return powr(x, huge_to_infinity(x, y)); }

FUNCTION double slope(double y, double x) {
    return fabs(y) != fabs(x) ? fabs(y) / fabs(x) : y == 0 ? 0 : 1;
}

FUNCTION double fixed_atan2(double y, double x) {
    double angle = atan(slope(y, x));
    return copysign(fixed_signbit(x) ? M_PI - angle : angle, y);
}

FUNCTION double fixed_atan2pi(double y, double x) {
    double angle = atanpi(slope(y, x));
    return copysign(fixed_signbit(x) ? 1 - angle : angle, y);
}

FUNCTION double fixed_frexp(double x, int *exponent) {
    bool is_tiny = fabs(x) < DBL_MIN, is_special = x == 0 || !(fabs(x) < INFINITY);
    ulong bits = as_ulong(is_tiny ? x * 0x1p54 : x);
    *exponent = is_special ? 0 : (int)(bits >> 52 & 0x7ff) - (is_tiny ? 1076 : 1022);
    return is_special ? x : as_double(bits & 0x800fffffffffffff | 0x3fe0000000000000);
}

// clspv's division steps overflow on a huge dividend. With a tiny divisor they pass through subnormal numbers,
// which a device may flush to zero. This scales both into the safe range, and returns what undoes that.
FUNCTION double scale_division(double *x, double *y) {
    double down = fabs(*x) > 0x1p1020 ? 0.25 : 1, up = fabs(*x) > 0x1p1020 ? 4 : 1;
    if (fabs(*y) < 0x1p-900) {
        *y *= 0x1p200;
        *x = fmod(*x * down, *y * down) * up * 0x1p200;
        return 0x1p-200;
    }
    *x *= down, *y *= down;
    return up;
}

FUNCTION double fixed_remquo(double x, double y, int *quotient) {
    double scale = scale_division(&x, &y);
    return remquo(x, y, quotient) * scale;
}

FUNCTION double fixed_remainder(double x, double y) {
    int quotient;
    return fixed_remquo(x, y, &quotient);
}

FUNCTION double fixed_fmod(double x, double y) {
    double scale = scale_division(&x, &y);
    return fmod(x, y) * scale;
}

// A float that gives the same half as x does, however it is rounded: its last bit says that x had more.
FUNCTION float odd_float(double x) {
    double size = fabs(x);
    if (size == 0 || !(size < INFINITY)) return x;
    ulong bits = as_ulong(clamp(size, 0x1p-100, 0x1p100)), dropped = bits & 0x1fffffff;
    float odd = as_double(bits ^ dropped | (dropped ? 0x20000000 : 0));
    return x < 0 ? -odd : odd;
}

#endif
#undef T4
#elif defined FOR_uint  // the subgroup functions

// clspv's is too large in a last subgroup that is not full.
FUNCTION uint fixed_get_sub_group_size(void) {
    return min(get_sub_group_size(), (uint)WORK_ITEMS - get_sub_group_id() * get_sub_group_size());
}

// clspv lacks the rest.
#define LANE get_sub_group_local_id()
FUNCTION uint4 lanes_below(uint n) {
    int4 count = (int)n - (int4)(0, 32, 64, 96);
    return count >= 32 ? (uint4)-1 : ((uint4)1 << as_uint4(max(count, 0))) - 1;
}

FUNCTION uint count_below(uint4 mask, uint n) {
    uint4 counts = popcount(mask & lanes_below(n));
    return counts.x + counts.y + counts.z + counts.w;
}

FUNCTION uint4 every_lane(void) { return lanes_below(fixed_get_sub_group_size()); }
FUNCTION uint4 fixed_get_sub_group_lt_mask(void) { return lanes_below(LANE); }
FUNCTION uint4 fixed_get_sub_group_le_mask(void) { return lanes_below(LANE + 1); }
FUNCTION uint4 fixed_get_sub_group_eq_mask(void) { return lanes_below(LANE + 1) ^ lanes_below(LANE); }
FUNCTION uint4 fixed_get_sub_group_ge_mask(void) { return every_lane() & ~lanes_below(LANE); }
FUNCTION uint4 fixed_get_sub_group_gt_mask(void) { return every_lane() & ~lanes_below(LANE + 1); }
FUNCTION uint fixed_sub_group_ballot_bit_count(uint4 m) { return count_below(m, fixed_get_sub_group_size()); }
FUNCTION uint fixed_sub_group_ballot_exclusive_scan(uint4 m) { return count_below(m, LANE); }
FUNCTION uint fixed_sub_group_ballot_inclusive_scan(uint4 m) { return count_below(m, LANE + 1); }
FUNCTION int fixed_sub_group_ballot_bit_extract(uint4 m, uint n) {
    return count_below(m, n + 1) - count_below(m, n);
}

FUNCTION int fixed_sub_group_inverse_ballot(uint4 m) { return fixed_sub_group_ballot_bit_extract(m, LANE); }

FUNCTION uint fixed_sub_group_ballot_find_lsb(uint4 m) {
    return m.x ? ctz(m.x) : m.y ? 32 + ctz(m.y) : m.z ? 64 + ctz(m.z) : 96 + ctz(m.w);
}

FUNCTION uint fixed_sub_group_ballot_find_msb(uint4 m) {
    m &= every_lane();
    return m.w ? 127 - clz(m.w) : m.z ? 95 - clz(m.z) : m.y ? 63 - clz(m.y) : 31 - clz(m.x);
}

// Vulkan's operations already count only the active work-items.
#define fixed_sub_group_non_uniform_all sub_group_all
#define fixed_sub_group_non_uniform_any sub_group_any
#define fixed_sub_group_non_uniform_broadcast sub_group_broadcast
#define fixed_sub_group_broadcast_first(x) \
    sub_group_broadcast(x, fixed_sub_group_ballot_find_lsb(sub_group_ballot(1)))
#define fixed_sub_group_non_uniform_all_equal(x) sub_group_all(x == fixed_sub_group_broadcast_first(x))
#define fixed_sub_group_clustered_rotate(x, by, n) sub_group_shuffle(x, LANE & -n | (LANE + by) & (n - 1))
#define fixed_get_enqueued_num_sub_groups get_num_sub_groups

#else  // int and long

FUNCTION T fixed_mad_sat(T a, T b, T c) {
    JOIN(u, T) product = (JOIN(u, T))a * b, low = product + c;
    T high = mul_hi(a, b) + (c >> (BITS - 1)) + (low < product), largest = (JOIN(u, T))-1 >> 1;
    return high == (T)low >> (BITS - 1) ? (T)low : high < 0 ? ~largest : largest;
}

#endif
