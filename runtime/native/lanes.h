/* What vector code is written in. A bool is a lane of all ones or none, and a pointer is an int.

   A *mask* has the lanes that count. The others may hold anything, so they touch no memory and fail no check. */

#if defined __AVX512F__ && defined __AVX512DQ__
#define LANES 8
#define IN_LIBRARY(name) _ZGVeN8v_##name
#elif defined __AVX2__
#define LANES 4
#define IN_LIBRARY(name) _ZGVdN4v_##name
#else
#define LANES 2
#define IN_LIBRARY(name) _ZGVbN2v_##name
#endif

typedef double Floats __attribute__((vector_size(8 * LANES)));
typedef long Ints __attribute__((vector_size(8 * LANES)));
typedef unsigned long Naturals __attribute__((vector_size(8 * LANES)));

#define EACH_LANE(mask) for (int l = 0; l < LANES; l++) if ((mask)[l])
#define INTS(n) ((Ints){0} + (Int)(n))
#define FLOATS(x) ((double)(x) - (Floats){0})  /* Adding zero would lose the sign of -0.0. */
#define COUNTING(first) ((Int)(first) + lane_numbers())
#define CHOOSE(type, mask, a, b) ((type)((mask) & (Ints)(a) | ~(mask) & (Ints)(b)))
#define OUTSIDE(index, length) ((Ints)((Naturals)(index) >= (Naturals)(length)))

/* ---- What processors have an instruction for, and compilers no common name ---- */

#if LANES == 8
INLINE Ints lane_numbers(void) { return (Ints){0, 1, 2, 3, 4, 5, 6, 7}; }

INLINE unsigned char bits_of(Ints mask) {
    unsigned char bits;
    __asm__("vpmovq2m %1, %0" : "=k"(bits) : "v"(mask));
    return bits;
}

INLINE Bool any(Ints mask) { return bits_of(mask) != 0; }

INLINE Bool has_nan(Floats x) {
    unsigned char bits;
    _Bool none;
    __asm__("vcmpunordpd %2, %2, %0; kortestb %0, %0" : "=k"(bits), "=@ccz"(none) : "v"(x));
    return !none;
}

INLINE Ints load(const void *from, Ints mask) {
    Ints words;
    __asm__("vmovupd %1, %0%{%2%}%{z%}" : "=v"(words) : "m"(*(const char(*)[64])from), "Yk"(bits_of(mask)));
    return words;
}

INLINE void store(void *to, Ints words, Ints mask) {
    __asm__("vmovupd %1, %0%{%2%}" : "+m"(*(char(*)[64])to) : "v"(words), "Yk"(bits_of(mask)));
}

INLINE Ints gather(Ints from, Ints mask) {
    Ints words = {0};
    unsigned char bits = bits_of(mask);
    __asm__ volatile("vgatherqpd (,%2,1), %0%{%1%}" : "+&v"(words), "+Yk"(bits) : "v"(from) : "memory");
    return words;
}

INLINE Floats square_roots(Floats x) { __asm__("vsqrtpd %0, %0" : "+v"(x)); return x; }
#else
INLINE Ints lane_numbers(void) { Ints n; for (int l = 0; l < LANES; l++) n[l] = l; return n; }
INLINE Bool any(Ints mask) { Int some = 0; for (int l = 0; l < LANES; l++) some |= mask[l]; return some != 0; }
INLINE Bool has_nan(Floats x) { return any(x != x); }

INLINE Ints gather(Ints from, Ints mask) {
    Ints words = {0};
    EACH_LANE(mask) { Int word; __builtin_memcpy(&word, (void *)from[l], 8), words[l] = word; }
    return words;
}

INLINE Ints load(const void *from, Ints mask) {
    Ints words;
    if (RARELY(any(~mask))) return gather((Int)from + 8 * lane_numbers(), mask);
    return __builtin_memcpy(&words, from, sizeof words), words;
}

void scatter(Ints to, Ints words, Ints mask);
INLINE void store(void *to, Ints words, Ints mask) {
    if (RARELY(any(~mask))) scatter((Int)to + 8 * lane_numbers(), words, mask);
    else __builtin_memcpy(to, &words, sizeof words);
}

INLINE Floats square_roots(Floats x) { for (int l = 0; l < LANES; l++) x[l] = sqrt(x[l]); return x; }
#endif

/* ---- In lanes.c. These go lane by lane, in order. ---- */

/* The arrays that a turn makes lie in a region, with a vector for each word. The vector before one has its length. */
typedef struct Chunk { struct Chunk *next; Int vectors, before; } Chunk;
typedef struct { Ints *top, *end; Chunk *chunk; } Region;

Region next_chunk(Run *run, Place at, Chunk *chunk, Int vectors, Bool may_leave);
void copy_rows(Ints *local, Ints rows, Int words, Ints mask);
void *lane_as_array(Run *run, Place at, int shape, const Ints *local, int lane);
void scatter(Ints to, Ints words, Ints mask);
void scatter_floats_added(Ints to, Floats amounts, Ints mask);
void scatter_ints_added(Ints to, Ints amounts, Ints mask);
Floats each_lane(double function(double), Floats x, Ints mask);

#define LENGTH(local) ((local)[-1][0])
#define LOCAL(name, at, length, words, may_leave, leave) \
    if (RARELY((unsigned long)(length) > LARGEST_ARRAY)) leave; \
    if (RARELY((length) * (words) >= region.end - region.top)) { \
        region = next_chunk(run, AT(at), region.chunk, (length) * (words) + 1, may_leave); \
        if (!region.top) leave; \
    } \
    Ints *name = region.top + 1; \
    name[-1] = INTS(length), region.top = name + (length) * (words)

/* The value of the first lane that counts. */
INLINE Int first_of(Ints values, Ints mask) { int l = 0; while (!mask[l]) l++; return values[l]; }

/* ---- Sums ---- */

INLINE Floats counted(Floats x, Ints mask) { return CHOOSE(Floats, mask, x, FLOATS(-0.0)); }

/* The same where all lanes count, but for the last turns. The empty statement keeps it a branch. */
INLINE Floats mostly_counted(Floats x, Ints mask) {
    if (RARELY(any(~mask))) { x = counted(x, mask); __asm__ volatile(""); }
    return x;
}

INLINE double added_in_order(double sum, Floats x) {
    _Pragma("GCC unroll 8") for (int l = 0; l < LANES; l++) sum += x[l];
    return sum;
}

INLINE double sum_of(Floats x) {
#if LANES == 8
    typedef double Four __attribute__((vector_size(32)));
    typedef double Two __attribute__((vector_size(16)));
    union { Floats whole; Four half[2]; } eight = {x};
    union { Four whole; Two half[2]; } four = {eight.half[0] + eight.half[1]};
    Two two = four.half[0] + four.half[1];
    return two[0] + two[1];
#else
    return LANES == 4 ? (x[0] + x[2 % LANES]) + (x[1] + x[3 % LANES]) : x[0] + x[1];
#endif
}

INLINE Int sum_of_ints(Ints n) { Int sum = 0; for (int l = 0; l < LANES; l++) sum += n[l]; return sum; }

/* ---- Primitives ---- */

INLINE Floats times_lanes(Floats a, Floats b) {
    Floats product = a * b;
    if (RARELY(has_nan(product))) return (Floats)((Ints)product & ~((product != product) & ((a == 0) | (b == 0))));
    return product;
}

/* No product with such a float needs the guard. For a factor that a loop keeps, the C compiler asks before it. */
INLINE Bool is_ordinary(Floats x) { return !any((x == 0) | (x - x != 0)); }
INLINE Floats times_by(Floats kept, Floats other) { return RARELY(!is_ordinary(kept)) ? times_lanes(kept, other) : kept * other; }

INLINE Floats smaller_lanes(Floats a, Floats b) { return CHOOSE(Floats, (a <= b) | (a != a), a, b); }
INLINE Floats larger_lanes(Floats a, Floats b) { return CHOOSE(Floats, (a >= b) | (a != a), a, b); }
INLINE Floats abs_lanes(Floats x) { return (Floats)((Ints)x & ~(Ints)FLOATS(-0.0)); }

/* The C library's vector form, where it has them. The other lanes get a value that is no special case. */
#ifdef HAS_LIBMVEC
#define VECTOR_FORM(name) Floats IN_LIBRARY(name)(Floats) __attribute__((const)); \
    INLINE Floats name##_lanes(Floats x, Ints mask) { return IN_LIBRARY(name)(CHOOSE(Floats, mask, x, FLOATS(0.5))); }
#else
#define VECTOR_FORM(name) INLINE Floats name##_lanes(Floats x, Ints mask) { return each_lane(name, x, mask); }
#endif
VECTOR_FORM(exp) VECTOR_FORM(expm1) VECTOR_FORM(log) VECTOR_FORM(log1p) VECTOR_FORM(tanh) VECTOR_FORM(cosh)
VECTOR_FORM(sin) VECTOR_FORM(cos) VECTOR_FORM(erf)

INLINE Floats sigmoid_lanes(Floats x, Ints mask) {
    Floats e = exp_lanes(-abs_lanes(x), mask);
    return CHOOSE(Floats, x > 0, FLOATS(1), e) / (1 + e);
}

INLINE Floats sigmoid_slope_lanes(Floats x, Ints mask) {
    Floats e = exp_lanes(-abs_lanes(x), mask);
    return e / ((1 + e) * (1 + e));
}

INLINE Floats tanh_slope_lanes(Floats x, Ints mask) { return 4 * sigmoid_slope_lanes(2 * x, mask); }
