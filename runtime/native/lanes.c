/* The slower parts of vector code: its memory, and what goes lane by lane. */

#include "nablam.h"
#include "lanes.h"

enum { FIRST_CHUNK = 1 << 10, MOST_VECTORS = (1 << 25) / sizeof(Ints) };

/* The chunks are kept, in a list, until the run ends. With `may_leave`, a region that would grow too large is null. */
Region next_chunk(Run *run, Place at, Chunk *chunk, Int vectors, Bool may_leave) {
    Chunk **link = chunk ? &chunk->next : (Chunk **)&run->region;
    Int before = chunk ? chunk->before + chunk->vectors : 0;
    while (*link && (*link)->vectors < vectors) before += (*link)->vectors, link = &(*link)->next;
    if (may_leave && before + vectors > MOST_VECTORS) return (Region){0};
    if (!*link) {
        Int size = MAX(MAX(vectors, before), FIRST_CHUNK);
        *link = allocate(run, at, sizeof(Chunk) + (size + 1) * sizeof(Ints));
        **link = (Chunk){0, size, before};
    }
    Ints *top = (Ints *)(((Int)(*link + 1) + sizeof(Ints) - 1) & -sizeof(Ints));
    return (Region){top, top + (*link)->vectors, *link};
}

#define OVER(n) {{[0 ... LANES - 1] = 1.0 / n}}
const Constant exp_series[] = {
    OVER(2), OVER(6), OVER(24), OVER(120), OVER(720), OVER(5040), OVER(40320), OVER(362880), OVER(3628800), OVER(39916800),
    OVER(479001600), OVER(6227020800),
};

#define UNROLLED _Pragma("GCC unroll 8") for

/* A square of words, from LANES rows of it, turned over. */
INLINE void transpose(Ints *v, const Word *const *rows, Int k) {
#if LANES == 8 && (defined __clang__ || __GNUC__ >= 12)
#define ROUND(step, LOW, HIGH) UNROLLED (int l = 0; l < 8; l++) if (!(l & step)) { \
        Ints a = v[l], b = v[l + step]; \
        v[l] = __builtin_shufflevector(a, b, LOW), v[l + step] = __builtin_shufflevector(a, b, HIGH); }
#define LIST(...) __VA_ARGS__
    UNROLLED (int l = 0; l < 8; l++) __builtin_memcpy(&v[l], rows[l] + k, 64);
    ROUND(1, LIST(0, 8, 2, 10, 4, 12, 6, 14), LIST(1, 9, 3, 11, 5, 13, 7, 15))
    ROUND(2, LIST(0, 1, 8, 9, 4, 5, 12, 13), LIST(2, 3, 10, 11, 6, 7, 14, 15))
    ROUND(4, LIST(0, 1, 2, 3, 8, 9, 10, 11), LIST(4, 5, 6, 7, 12, 13, 14, 15))
#elif LANES == 4 && (defined __clang__ || __GNUC__ >= 12)
    UNROLLED (int half = 0; half < 4; half += 2) {
        Floats pairs[2];  /* Loads put them together for nothing. */
        UNROLLED (int l = 0; l < 2; l++)
            __asm__("vmovupd %1, %x0; vinsertf128 $1, %2, %0, %0" : "=x"(pairs[l])
                    : "m"(*(const char(*)[16])(rows[l] + k + half)), "m"(*(const char(*)[16])(rows[l + 2] + k + half)));
        v[half] = (Ints)__builtin_shufflevector(pairs[0], pairs[1], 0, 4, 2, 6);
        v[half + 1] = (Ints)__builtin_shufflevector(pairs[0], pairs[1], 1, 5, 3, 7);
    }
#else
    UNROLLED (int j = 0; j < LANES; j++) UNROLLED (int l = 0; l < LANES; l++) __builtin_memcpy((Word *)&v[j] + l, rows[l] + k + j, 8);
#endif
}

/* One part of a local array, from a row for each lane. */
void copy_rows(Ints *local, Int parts, Ints rows, Int words, Ints mask) {
    if (!any(mask)) {
        for (Int k = 0; k < words; k++) local[k * parts] = INTS(0);
        return;
    }
    const Word *items[LANES];
    UNROLLED (int l = 0; l < LANES; l++) items[l] = (Word *)((Array *)(mask[l] ? rows[l] : first_of(rows, mask)))->items;
    Int k = 0;
    for (Ints square[LANES]; k + LANES <= words; k += LANES) {
        transpose(square, items, k);
        UNROLLED (int l = 0; l < LANES; l++) local[(k + l) * parts] = square[l];
    }
    for (; k < words; k++) {
        Ints column;
        UNROLLED (int l = 0; l < LANES; l++) column[l] = items[l][k].i;
        local[k * parts] = column;
    }
}

void return_rows(const Ints *local, Int parts, Ints rows, Int words, Ints mask, Bool adds) {
    EACH_LANE(mask) {
        double *items = (double *)((Array *)rows[l])->items;
        for (Int k = 0; k < words; k++) items[k] = (adds ? items[k] : -0.0) + ((Floats)local[k * parts])[l];
    }
}

Bool repeats(const Int *rows, Int count) {
    for (Int l = 1; l < count; l++) for (Int k = 0; k < l; k++) if (rows[k] == rows[l]) return true;
    return false;
}

/* Each of the sums takes the lanes of its term in order, and neighbours do so side by side. */
void add_columns(double *sums, const Floats *terms, Int count, Int parts) {
    for (Int part = 0; part < parts; part++, terms++) {
        Int j = 0;
        for (; j + LANES <= count; j += LANES) {
            const Word *rows[LANES];
            Ints square[LANES];
            Floats total;
            UNROLLED (int l = 0; l < LANES; l++) rows[l] = (const Word *)&terms[(j + l) * parts];
            transpose(square, rows, 0), __builtin_memcpy(&total, sums + j, sizeof total);
            UNROLLED (int l = 0; l < LANES; l++) total += (Floats)square[l];
            __builtin_memcpy(sums + j, &total, sizeof total);
        }
        for (; j < count; j++) sums[j] = added_in_order(sums[j], terms[j * parts]);
    }
}

void *lane_as_array(Run *run, Place at, int shape, const Ints *local, Int parts, int lane) {
    Array *array = new_object(run, at, array_size(shape, LENGTH(local)));
    *array = (Array){ONE + shape, LENGTH(local)};
    for (Int k = 0, words = LENGTH(local) * shapes[shape].size / 8; k < words; k++)
        ((Word *)array->items)[k].i = local[k * parts + lane / LANES][lane % LANES];
    return array;
}

void scatter(Ints to, Ints words, Ints mask) { EACH_LANE(mask) ((Word *)to[l])->i = words[l]; }
void scatter_ints_added(Ints to, Ints amounts, Ints mask) { EACH_LANE(mask) *(Int *)to[l] += amounts[l]; }

Floats each_lane(double function(double), Floats x, Ints mask) {
    double lanes[LANES];
    Int counts[LANES];
    __builtin_memcpy(lanes, &x, sizeof x), __builtin_memcpy(counts, &mask, sizeof mask);
    EACH_LANE(counts) lanes[l] = function(lanes[l]);
    return __builtin_memcpy(&x, lanes, sizeof x), x;
}

void add_items(double *restrict sums, const double *restrict terms, Int count) {
    for (Int i = 0; i < count; i++) sums[i] += terms[i];
}
