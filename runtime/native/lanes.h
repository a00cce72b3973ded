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
#define CHOOSE(type, mask, a, b) ((type)blend(mask, (Ints)(a), (Ints)(b)))
#define OUTSIDE(index, length) ((Ints)((Naturals)(index) >= (Naturals)(length)))

/* In a *wide* loop a value is an array of vectors, its parts. They do not wait for each other, and they share the
   work on what is the same in all lanes. ALL repeats a statement for each `part`, and EACH does so in a loop. */
#define PART(number, ...) { enum { part = number }; __VA_ARGS__; }
#if LANES == 8
#define PARTS 2
#define ALL(...) { PART(0, __VA_ARGS__) PART(1, __VA_ARGS__) }
#else
#define PARTS 4
#define ALL(...) { PART(0, __VA_ARGS__) PART(1, __VA_ARGS__) PART(2, __VA_ARGS__) PART(3, __VA_ARGS__) }
#endif
#define EACH(...) _Pragma("GCC unroll 1") for (int part = 0; part < PARTS; part++) { __VA_ARGS__; }
#define JOINED(type, operator, ...) __extension__({ \
    type each_[PARTS]; \
    ALL(each_[part] = (__VA_ARGS__)) \
    PARTS == 2 ? each_[0] operator each_[1] : (each_[0] operator each_[1]) operator (each_[2 % PARTS] operator each_[3 % PARTS]); })
#define SOME(...) any(JOINED(Ints, |, __VA_ARGS__))

/* ---- What processors have an instruction for, and compilers no common name ---- */

#if LANES == 4
INLINE Ints blend(Ints mask, Ints a, Ints b) { __asm__("vblendvpd %3, %1, %2, %0" : "=x"(a) : "x"(a), "x"(b), "x"(mask)); return a; }
#else
INLINE Ints blend(Ints mask, Ints a, Ints b) { return mask & a | ~mask & b; }
#endif

#if LANES < 8
/* Loads of single words beat the instruction, and the compiler can move or drop them. */
INLINE Ints gather(Ints from, Ints mask) {
    typedef Int Any __attribute__((may_alias));
    from = blend(mask, from, INTS(shapes));
#if LANES == 4
    return (Ints){*(Any *)from[0], *(Any *)from[1], *(Any *)from[2], *(Any *)from[3]};
#else
    return (Ints){*(Any *)from[0], *(Any *)from[1]};
#endif
}
#endif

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

INLINE void store(void *to, Ints words, Ints mask, Bool full) {
    __asm__("vmovupd %1, %0%{%2%}" : "+m"(*(char(*)[64])to) : "v"(words), "Yk"(bits_of(mask)));
}

INLINE Ints gather(Ints from, Ints mask) {
    Ints words = {0};
    unsigned char bits = bits_of(mask);
    __asm__ volatile("vgatherqpd (,%2,1), %0%{%1%}" : "+&v"(words), "+Yk"(bits) : "v"(from) : "memory");
    return words;
}

#elif LANES == 4
INLINE Ints lane_numbers(void) { return (Ints){0, 1, 2, 3}; }
INLINE Bool any(Ints mask) { return __builtin_ia32_movmskpd256((Floats)mask) != 0; }
INLINE Bool has_nan(Floats x) { return any(x != x); }

INLINE Ints load(const void *from, Ints mask) {
    Ints words;
    __asm__("vmaskmovpd %1, %2, %0" : "=x"(words) : "m"(*(const char(*)[32])from), "x"(mask));
    return words;
}

/* Some processors are slow to store under a mask. */
INLINE void store(void *to, Ints words, Ints mask, Bool full) {
    if (RARELY(!full))
        __asm__("vmaskmovpd %1, %2, %0" : "+m"(*(char(*)[32])to) : "x"(words), "x"(mask));
    else __builtin_memcpy(to, &words, sizeof words);
}
#else
INLINE Ints lane_numbers(void) { return (Ints){0, 1}; }
INLINE Bool any(Ints mask) { return (mask[0] | mask[1]) != 0; }
INLINE Bool has_nan(Floats x) { return any(x != x); }

INLINE Ints load(const void *from, Ints mask) {
    Ints words;
    if (RARELY(any(~mask))) return gather((Int)from + 8 * lane_numbers(), mask);
    return __builtin_memcpy(&words, from, sizeof words), words;
}

void scatter(Ints to, Ints words, Ints mask);
INLINE void store(void *to, Ints words, Ints mask, Bool full) {
    if (RARELY(!full)) scatter((Int)to + 8 * lane_numbers(), words, mask);
    else __builtin_memcpy(to, &words, sizeof words);
}
#endif

#if LANES > 2
INLINE Floats square_roots(Floats x) { __asm__("vsqrtpd %0, %0" : "+v"(x)); return x; }
#else
INLINE Floats square_roots(Floats x) { for (int l = 0; l < LANES; l++) x[l] = sqrt(x[l]); return x; }
#endif

/* a * b + c, with one rounding where that is quicker. */
#if LANES == 4 && defined __FMA__ && !defined __clang__
INLINE Floats fused(Floats a, Floats b, Floats c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
#elif LANES > 2 && defined __FMA__
INLINE Floats fused(Floats a, Floats b, Floats c) { __asm__("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c; }
#else
INLINE Floats fused(Floats a, Floats b, Floats c) { return a * b + c; }
#endif

/* ---- In lanes.c. These go lane by lane, in order. ---- */

/* The arrays that a turn makes lie in a region, with a vector for each word. The vector before one has its length. */
typedef struct Chunk { struct Chunk *next; Int vectors, before; } Chunk;
typedef struct { Ints *top, *end; Chunk *chunk; } Region;

Region next_chunk(Run *run, Place at, Chunk *chunk, Int vectors, Bool may_leave);
void copy_rows(Ints *local, Int parts, Ints rows, Int words, Ints mask);
void *lane_as_array(Run *run, Place at, int shape, const Ints *local, Int parts, int lane);
void return_rows(const Ints *local, Int parts, Ints rows, Int words, Ints mask, Bool adds);
Bool repeats(const Int *rows, Int count);
void add_columns(double *sums, const Floats *terms, Int count, Int parts);
void add_items(double *sums, const double *terms, Int count);
void scatter(Ints to, Ints words, Ints mask);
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

/* Code for the last turns, where some lanes do not count. The empty statement keeps it a branch. */
#define UNLESS(full, ...) if (RARELY(!(full))) { __VA_ARGS__; __asm__ volatile(""); }

/* So many terms of neighbouring sums wait for `add_columns`. */
enum { PENDING = 64 };

/* A strip holds the terms of the turns from `first` on, which go to the sums from `to` on. */
enum { STRIP_TURNS = 128 };
#define STRIP(name, turn) Floats name[STRIP_TURNS / LANES]; double *name##_to = 0; Int name##_first = turn
#define END_STRIP(name, turn) add_items(name##_to, (double *)name, (turn) - name##_first), name##_first = turn
#define DELAY(name, turn, sums, terms) \
    if (RARELY(turn - name##_first == STRIP_TURNS)) END_STRIP(name, turn); \
    name##_to = (sums) - (turn - name##_first), name[(unsigned long)(turn - name##_first) / LANES] = terms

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
#elif LANES == 4
    typedef double Two __attribute__((vector_size(16)));
    union { Floats whole; Two half[2]; } four = {x};
    Two two = four.half[0] + four.half[1];
    return two[0] + two[1];
#else
    return x[0] + x[1];
#endif
}

INLINE void scatter_floats_added(Ints to, Floats amounts, Ints mask) {
    double nowhere = 0;
    to = blend(mask, to, INTS(&nowhere));
    _Pragma("GCC unroll 8") for (int l = 0; l < LANES; l++) *(double *)to[l] += amounts[l];
}

INLINE Int sum_of_ints(Ints n) { Int sum = 0; for (int l = 0; l < LANES; l++) sum += n[l]; return sum; }

/* ---- Primitives ---- */

INLINE Floats times_lanes(Floats a, Floats b) {
    Floats product = a * b;
    if (RARELY(has_nan(product))) return (Floats)((Ints)product & ~((product != product) & ((a == 0) | (b == 0))));
    return product;
}

/* A product needs the guard only if both factors are such floats. Of one that a loop keeps, that is asked before it. */
INLINE Ints is_special(Floats x) { return (x == 0) | (x - x != 0); }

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
VECTOR_FORM(expm1) VECTOR_FORM(log) VECTOR_FORM(log1p) VECTOR_FORM(cosh) VECTOR_FORM(sin) VECTOR_FORM(cos) VECTOR_FORM(erf)

/* `exp` and `tanh` are written out. Then a loop keeps its vectors in registers, and a function shares work with its
   slope. eˣ times 2 to the `shift` is (1 + rest) * scale, where the scale is a power of 2 that must be a normal float. */
typedef struct { Floats rest, scale; } Exponential;

/* Taylor's series of (eʳ - 1 - r) / r², for |r| < 0.35. Whole vectors, out of the compiler's sight, cost no instruction. */
typedef union { double lanes[LANES]; Floats whole; } Constant;
extern const Constant exp_series[12] __attribute__((visibility("hidden")));
INLINE Floats two_terms(Floats r, int k) { return fused(r, exp_series[k + 1].whole, exp_series[k].whole); }

INLINE Exponential exponential(Floats x, int shift) {
    const Floats whole = FLOATS(0x1.8p52 + 1023 + shift);  /* Adding it rounds, and leaves an exponent in the low bits. */
    Floats power = fused(x, FLOATS(1.4426950408889634), whole), k = power - whole;
    Floats r = fused(k, FLOATS(-1.9082149292705877e-10), fused(k, FLOATS(-0.6931471803691238), x)), square = r * r;
    Floats fourth = square * square, low = fused(square, two_terms(r, 2), two_terms(r, 0));
    Floats middle = fused(square, two_terms(r, 6), two_terms(r, 4)), high = fused(square, two_terms(r, 10), two_terms(r, 8));
    Floats rest = fused(square, fused(fourth, fused(fourth, high, middle), low), r);
    return (Exponential){rest, (Floats)((Naturals)power << 52)};
}

INLINE Floats value_of(Exponential e) { return fused(e.rest, e.scale, e.scale); }

INLINE Floats exp_lanes(Floats x, Ints mask) {
    Floats near = value_of(exponential(x, 0));
    Ints far = mask & (abs_lanes(x) > 700);
    return RARELY(any(far)) ? CHOOSE(Floats, far, each_lane(exp, x, far), near) : near;
}

/* Of -|x|, which is 2⁶⁴ times too large. */
INLINE Exponential decay(Floats x) {
    x = (Floats)((Ints)x | (Ints)FLOATS(-0.0));
    return exponential(CHOOSE(Floats, x < -746, FLOATS(-746), x), 64);
}

INLINE Floats tanh_lanes(Floats x, Ints mask) {
    Exponential e = decay(2 * x);
    Floats size = abs_lanes(fused(e.rest, e.scale, e.scale - 0x1p64) / fused(e.rest, e.scale, e.scale + 0x1p64));
    return (Floats)((Ints)size | (Ints)x & (Ints)FLOATS(-0.0));
}

INLINE Floats sigmoid_lanes(Floats x, Ints mask) {
    Floats e = value_of(decay(x));
    return CHOOSE(Floats, x > 0, FLOATS(0x1p64), e) / (0x1p64 + e);
}

INLINE Floats sigmoid_slope_lanes(Floats x, Ints mask) {
    Floats e = value_of(decay(x));
    return 0x1p64 * e / ((0x1p64 + e) * (0x1p64 + e));
}

INLINE Floats tanh_slope_lanes(Floats x, Ints mask) { return 4 * sigmoid_slope_lanes(2 * x, mask); }
