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

#if LANES == 8 && (defined __clang__ || __GNUC__ >= 12)
/* A square of eight rows, turned over in three rounds. */
INLINE void transpose(Ints *v) {
#define ROUND(step, LOW, HIGH) _Pragma("GCC unroll 8") for (int k = 0; k < 8; k++) if (!(k & step)) { \
        Ints a = v[k], b = v[k + step]; \
        v[k] = __builtin_shufflevector(a, b, LOW), v[k + step] = __builtin_shufflevector(a, b, HIGH); }
#define LIST(...) __VA_ARGS__
    ROUND(1, LIST(0, 8, 2, 10, 4, 12, 6, 14), LIST(1, 9, 3, 11, 5, 13, 7, 15))
    ROUND(2, LIST(0, 1, 8, 9, 4, 5, 12, 13), LIST(2, 3, 10, 11, 6, 7, 14, 15))
    ROUND(4, LIST(0, 1, 2, 3, 8, 9, 10, 11), LIST(4, 5, 6, 7, 12, 13, 14, 15))
}
#define TRANSPOSES
#endif

void copy_rows(Ints *local, Ints rows, Int words, Ints mask) {
    Ints items = CHOOSE(Ints, mask, rows, INTS(first_of(rows, mask))) + (Int)sizeof(Array);
    Int k = 0;
#ifdef TRANSPOSES
    for (; k + 8 <= words; k += 8) {
        Ints square[8];
        _Pragma("GCC unroll 8") for (int l = 0; l < 8; l++) __builtin_memcpy(&square[l], (Word *)items[l] + k, 64);
        transpose(square);
        _Pragma("GCC unroll 8") for (int l = 0; l < 8; l++) local[k + l] = square[l];
    }
#endif
    for (; k < words; k++) {
        Ints column;
        _Pragma("GCC unroll 8") for (int l = 0; l < LANES; l++) column[l] = ((Word *)items[l])[k].i;
        local[k] = column;
    }
}

void *lane_as_array(Run *run, Place at, int shape, const Ints *local, int lane) {
    Array *array = new_object(run, at, array_size(shape, LENGTH(local)));
    *array = (Array){ONE + shape, LENGTH(local)};
    for (Int k = 0, words = LENGTH(local) * shapes[shape].size / 8; k < words; k++)
        ((Word *)array->items)[k].i = local[k][lane];
    return array;
}

void scatter(Ints to, Ints words, Ints mask) { EACH_LANE(mask) ((Word *)to[l])->i = words[l]; }
void scatter_floats_added(Ints to, Floats amounts, Ints mask) { EACH_LANE(mask) *(double *)to[l] += amounts[l]; }
void scatter_ints_added(Ints to, Ints amounts, Ints mask) { EACH_LANE(mask) *(Int *)to[l] += amounts[l]; }

Floats each_lane(double function(double), Floats x, Ints mask) {
    double lanes[LANES];
    Int counts[LANES];
    __builtin_memcpy(lanes, &x, sizeof x), __builtin_memcpy(counts, &mask, sizeof mask);
    EACH_LANE(counts) lanes[l] = function(lanes[l]);
    return __builtin_memcpy(&x, lanes, sizeof x), x;
}
