/* Matrices for the BLAS that Python has. They go there and back as one block each. */

#include <string.h>

#include "nablam.h"

enum { LEAST_WORK = 1 << 15 };
typedef struct { Header header; Length length; Array *rows[]; } Matrix;

static Int columns_of(Matrix *matrix) { return matrix->length ? matrix->rows[0]->length : 0; }

static Bool is_ragged(Matrix *matrix) {
    for (Int i = 1; i < matrix->length; i++) if (matrix->rows[i]->length != columns_of(matrix)) return true;
    return false;
}

/* Its numbers of rows and columns, and from the next cache line on its items. */
static Array *packed(Run *run, Place at, int row_shape, Matrix *matrix) {
    Int rows = matrix->length, columns = columns_of(matrix);
    Array *block = new_object(run, at, array_size(row_shape, 8 + rows * columns));
    Word *words = (Word *)block->items;
    *block = (Array){ONE + row_shape, 8 + rows * columns}, words[0].i = rows, words[1].i = columns;
    for (Int i = 0; i < rows; i++) memcpy(words + 8 + i * columns, matrix->rows[i]->items, columns * sizeof(Word));
    return block;
}

void *blas(Run *run, Place at, int shape, int row_shape, String *operation, void *first, void *second) {
    Matrix *a = first, *b = second;
    double work = (double)a->length * columns_of(a) * MAX(b->length ? b->length : a->length, columns_of(b));
    Int rows = 0, columns = 0;
    const Word *items = NULL;
    if (work >= LEAST_WORK && !is_ragged(a) && !is_ragged(b)) {
        Array *blocks[] = {packed(run, at, row_shape, a), packed(run, at, row_shape, b)};
        items = ask(run, at, 3, (Word[]){{.p = operation}, {.p = blocks[0]->items}, {.p = blocks[1]->items}}).p;
        rows = run->words[1].i, columns = run->words[2].i;
        release(run, blocks[0]), release(run, blocks[1]);
    }
    Matrix *result = new_object(run, at, array_size(shape, rows));
    result->header = ONE + shape, result->length = rows;
    for (Int i = 0; i < rows; i++) result->rows[i] = copy_items(run, at, row_shape, columns, items + i * columns);
    return result;
}
