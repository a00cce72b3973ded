/* What generated code is written in. It includes no system header, so no name of the user's can meet one of theirs.

   A scalar is one word and a tuple is a struct, passed by value. Everything else is a pointer to an object that
   starts with a Header. An odd pointer is a constant and has no count: a constructor without fields, or a literal. */

typedef long Int;
typedef long Bool;
typedef long Unit;
typedef long long Length;           /* Types of their own, so that the compiler knows that a store */
typedef unsigned long long Header;  /* to an item changes neither. */
_Static_assert(sizeof(Int) == 8 && sizeof(void *) == 8, "Nablam needs a 64-bit machine");

enum { false, true };
enum { ONE = 1 << 16 };             /* A header is count * ONE + shape. */
enum { PAGE = 1 << 14, LARGEST_POOLED = 512, LARGEST_ARRAY = 1 << 28 };
/* Why a run stops. */
enum { DONE, PRIMITIVE, OUT_OF_BOUNDS, BAD_SIZE, TOO_DEEP, NO_STACK, NO_MEMORY, NO_WORDS, INTERRUPTED, NO_START };

/* The number of an operation, whose place in the source Python knows, and above it the `room` of the running call. */
typedef Int Place;
#define AT(number) (room << 26 | (number))

typedef struct { Header header; } Variant;
typedef struct { Header header; Length length; char items[]; } Array;
/* UTF-8. `characters` is 0 until they are counted, and `cursor` is the index and the offset of the last one read. */
#define STRING_HEAD Header header; Length length, characters; unsigned long cursor
typedef struct { STRING_HEAD; char items[]; } String;
typedef union { Int i; double f; void *p; } Word;

/* The size in bytes of an object, or of one item of an array, and which of its words are pointers. */
typedef struct { int size, is_array, count; const int *pointers; } Shape;
extern const Shape shapes[];

/* Small objects of one size. The header of a free one links it to the next. `patience` counts down the frees until
   a page that was full is worth using again, and then until it is empty. The last bytes are still `unused`, and `onward`
   leads to the page that is likely to be used after this one. */
typedef struct Page { Header *free; Int patience, unused, onward, size, is_listed; struct Page *next, *previous; } Page;

/* All the state of one run. Python mirrors the fields down to `calls`. */
typedef struct {
    Int why, at;
    Word words[4];                  /* Its operands, and then its result. */
    Int float_ops, refs, least_room, held, interrupted;
    const Word *taken, *taken_end;  /* What a caller in Python hands in, and gets back. */
    Word *given;
    Int given_count, given_limit;
    struct { const Word *items; Int count; } *blocks;  /* Flat arrays from Python. The last is empty. */
    int *calls;                     /* The pending ones: that which was made with some room is at calls[-room]. */
    Int floor;                      /* The room at which `calls` is full. */
    char *stack_limit;
    void *region;                   /* The memory of vector code. */
    Page *pages[LARGEST_POOLED / 8 + 1];  /* For each size, the one in use. */
} Run;

#if defined __SANITIZE_ADDRESS__ || defined NO_POOLS
enum { POOLING = false };           /* Each object is a block, so that a checker sees it come and go. */
#else
enum { POOLING = true };
#endif

#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define MOSTLY(condition) __builtin_expect(!!(condition), 1)
#define INFINITY __builtin_inf()
#define NAN __builtin_nan("")

double sin(double), cos(double), tan(double), asin(double), acos(double), atan(double), atan2(double, double);
double sinh(double), cosh(double), tanh(double), exp(double), expm1(double), log(double), log1p(double);
double sqrt(double), floor(double), ceil(double), fabs(double), pow(double, double), hypot(double, double);
double asinh(double), acosh(double), atanh(double), log2(double), log10(double), erf(double), erfc(double);
double lgamma(double);

/* ---- In the .c files ---- */

void program(Run *run, Int room);  /* But for this one, which is generated. */
Word ask(Run *run, Place at, int count, const Word *operands);  /* Have the interpreter run a primitive. */
__attribute__((cold, noreturn)) void stop(Run *run, Place at, int why, Int a, Int b);
__attribute__((returns_nonnull)) void *allocate(Run *run, Place at, Int size);
/* That a new array overlaps no other helps the vectoriser. */
__attribute__((malloc, returns_nonnull)) void *allocate_array(Run *run, Place at, Int size);
void *copy_items(Run *run, Place at, int shape, Int length, const void *items);
__attribute__((cold)) void grow_stack(Run *run, Place at);
__attribute__((cold)) void more_calls(Run *run, Place at, Int room);
void destroy(Run *run, Header *object);
void free_large(Run *run, Header *object);
void reuse_page(Run *run, Page *page);
void more_given(Run *run, Place at, Int count);
void *take_items(Run *run, Place at, int shape, Int count);
Unit give_items(Run *run, Place at, const void *array);
void *blas(Run *run, Place at, int shape, int row_shape, String *operation, void *a, void *b);
Int compare(String *a, String *b);
String *join(Run *run, Place at, String *a, String *b);
String *concatenate(Run *run, Place at, String *separator, Variant *texts);
String *string_of_int(Run *run, Place at, Int n);
Int characters(Run *run, Place at, String *text);
Int code_at(Run *run, Place at, String *text, Int index);
String *substring(Run *run, Place at, String *text, Int start, Int count);
String *string_of_code(Run *run, Place at, Int code);
double processor_time(void);
double polygamma(Run *run, Place at, double order, double x, Bool is_digamma);

INLINE Int array_size(int shape, Int length) {
    return ((shape ? sizeof(Array) : sizeof(String)) + length * shapes[shape].size + 7) / 8 * 8;  /* 0 is a string's. */
}

#define ASK(at, ...) ask(run, AT(at), sizeof (Word[]){__VA_ARGS__} / sizeof(Word), (Word[]){__VA_ARGS__})
#define FAIL(at, message) stop(run, AT(at), PRIMITIVE, (Int)(message), 0)

/* ---- Objects ---- */

#define CONSTANT(shape) ((Variant *)((Int)(shape) * 2 + 1))
#define TEXT(bytes) __extension__({ \
    static struct { STRING_HEAD; char items[sizeof bytes]; } literal = {0, sizeof bytes - 1, 0, 0, bytes}; \
    (String *)((Int)&literal + 1); })
#define SOLE_TAG(value, shape) (is_constant(value) ? (int)((Int)(value) >> 1) : (shape))
#define AS(constructor, value) ((struct constructor *)(value))

INLINE Bool is_constant(const void *value) { return (Int)value & 1; }
/* A tree is mostly walked in the order in which it was made, but not so evenly that the processor sees it. Pages
   of different sizes lie mixed, so only a distance of whole pages reaches every line. */
INLINE void look_ahead(const void *object) { __builtin_prefetch((const char *)object + 2 * PAGE); }

INLINE int object_tag(Variant *value) { return look_ahead(value), *(Header *)value % ONE; }
INLINE int tag(Variant *value) { return is_constant(value) ? (Int)value >> 1 : object_tag(value); }

INLINE void retain(void *value) { if (!is_constant(value)) *(Header *)value += ONE; }

INLINE void release(Run *run, void *value) {
    if (!is_constant(value) && (*(Header *)value -= ONE) < ONE) destroy(run, value);
}

INLINE Bool is_pooled(Int size) { return POOLING && size <= LARGEST_POOLED; }

INLINE void *new_object(Run *run, Place at, Int size) {
    if (RARELY(!is_pooled(size))) return allocate(run, at, size);
    Page *page = run->pages[size / 8];
    Header *object = page->free;
    if (object) return page->free = (Header *)*object, object;
    if (RARELY(page->unused < size)) return allocate(run, at, size);
    object = (Header *)((char *)page + PAGE - page->unused), page->unused -= size;
    return __builtin_prefetch((char *)object + page->onward, 1), object;
}

/* The object alone, and not what it holds. */
INLINE void free_object(Run *run, Header *object, Int size) {
    if (!is_pooled(size)) return free_large(run, object);
    Page *page = (Page *)((Int)object & -PAGE);
    *object = (Header)page->free, page->free = object;
    if (RARELY(!--page->patience)) reuse_page(run, page);
}

/* Give up the count of an object whose fields have been read. If it was the last, theirs are now the reader's. */
#define TAKE_APART(shape, object) (*(Header *)(object) < 2 * ONE \
    ? (free_object(run, (Header *)(object), sizeof(struct shape)), true) : (*(Header *)(object) -= ONE, false))

/* The release of a list of scalars, or of any type like it. */
#define CHAIN(name, shape, link) static inline void name(Run *run, Variant *value) { \
    for (Variant *next; !is_constant(value) && (*(Header *)value -= ONE) < ONE; value = next) \
        next = AS(shape, value)->link, free_object(run, (Header *)value, sizeof(struct shape)); }

/* Its first count is never given up. */
#define ON_STACK(shape, ...) ((Variant *)&(struct shape){ONE + shape, __VA_ARGS__})

#define NEW(at, shape, ...) __extension__({ \
    struct shape *made_ = new_object(run, AT(at), sizeof *made_); \
    *made_ = (struct shape){ONE + shape, __VA_ARGS__}; \
    (void *)made_; })

#define NEW_ARRAY(at, shape, size) __extension__({ \
    if (RARELY((unsigned long)(size) > LARGEST_ARRAY)) stop(run, AT(at), BAD_SIZE, size, 0); \
    struct shape *made_ = allocate_array(run, AT(at), sizeof *made_ + (size) * sizeof *made_->items); \
    *(Header *)made_ = ONE + shape; \
    made_->length = (size); \
    made_; })

#define ARRAY(at, shape, length, type, ...) __extension__({ \
    struct shape *filled_ = NEW_ARRAY(at, shape, length); \
    __builtin_memcpy(filled_->items, (type const[]){__VA_ARGS__}, (length) * sizeof(type)); \
    filled_; })

/* ---- Control ---- */

/* `room` is how many calls deeper the recursion may go. */
INLINE Int deeper(Run *run, int number, Int room) {
    if (RARELY(room <= run->floor)) more_calls(run, AT(number), room);
    run->calls[-room] = number;
    return room - 1;
}

INLINE Int recurse(Run *run, int number, Int room) {
    char here;
    if (RARELY((unsigned long)&here < (unsigned long)run->stack_limit)) grow_stack(run, AT(number));
    return deeper(run, number, room);
}

/* These end even if `last` is the largest or the smallest int. */
#define FOR_UP(i, first, last) for (Int i = (first), more_ = i <= (last); more_; more_ = i++ != (last))
#define FOR_DOWN(i, first, last) for (Int i = (first), more_ = i >= (last); more_; more_ = i-- != (last))

/* The turn 0 apart from the others, which gcc can then vectorise although the body tests for it. */
#define PEEL(i, count, ...) if ((count) > 0) { const Int i = 0; __VA_ARGS__ } for (Int i = 1; i < (count); i++) __VA_ARGS__

#define WITHIN(array, i) ((unsigned long)(i) < (unsigned long)(array)->length)
#define CHECK(at, array, i) if (RARELY(!WITHIN(array, i))) stop(run, AT(at), OUT_OF_BOUNDS, i, (array)->length)

/* A loop in two copies. If `safe` shows that no CHECK_HOISTED in it can fail, the copy without them runs. */
#define HOIST(safe, ...) if (safe) { enum { hoisted = true }; __VA_ARGS__ } else { enum { hoisted = false }; __VA_ARGS__ }
#define CHECK_HOISTED(at, array, i) if (!hoisted) CHECK(at, array, i)
#define SPANS(array, first, last) (WITHIN(array, first) && WITHIN(array, last))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SMALL(n) ((unsigned long)(n) < 1UL << 31)

/* ---- Primitives ---- */

INLINE Int quotient(Run *run, Place at, Int a, Int b) {
    if (RARELY(b == 0)) stop(run, at, PRIMITIVE, a, b);
    return b == -1 ? -a : a / b;
}

INLINE Int modulo(Run *run, Place at, Int a, Int b) {
    if (RARELY(b == 0)) stop(run, at, PRIMITIVE, a, b);
    return b == -1 ? 0 : a % b;
}

INLINE Int int_of_float(Run *run, Place at, double x) {
    if (RARELY(!(x >= -0x1p63 && x < 0x1p63))) stop(run, at, PRIMITIVE, (Word){.f = x}.i, 0);
    return (Int)x;
}

INLINE double times(double a, double b) {
    double product = a * b;
    return RARELY(product != product) && (a == 0 || b == 0) ? 0.0 : product;
}

INLINE double smaller(double a, double b) { return a <= b || a != a ? a : b; }
INLINE double larger(double a, double b) { return a >= b || a != a ? a : b; }

/* These follow lang/primitives/special.py, which says why. */
INLINE double sigmoid(double x) { double e = exp(-fabs(x)); return (x > 0 ? 1 : e) / (1 + e); }
INLINE double sigmoid_slope(double x) { double e = exp(-fabs(x)); return e / ((1 + e) * (1 + e)); }

INLINE double erf_slope(double x) {
    double high = fabs(x) < 28 ? floor(x * 0x1p20) / 0x1p20 : x;
    return 1.1283791670955126 * exp(-high * high) * (high == x ? 1 : exp((high - x) * (high + x)));
}

INLINE double hypot_slope(double a, double b) {
    double size = larger(fabs(a), fabs(b)), scale = size < 1e-150 ? 0x1p600 : size > 1e150 ? 0.5 : 1;
    return size == 0 || size == INFINITY ? 0 : a * scale / hypot(a * scale, b * scale);
}

INLINE double atan2_slope(double a, double b) {
    double size = larger(fabs(a), fabs(b)), scale = size < 1e-150 ? 0x1p600 : size > 1e150 ? 0x1p-600 : 1;
    a *= scale, b *= scale;
    return b / (a * a + b * b) * scale;
}

INLINE Word take(Run *run, Place at) {
    if (RARELY(run->taken == run->taken_end)) stop(run, at, NO_WORDS, 0, 0);
    return *run->taken++;
}

INLINE Unit give_int(Run *run, Place at, Int n) {
    if (RARELY(run->given_count == run->given_limit)) more_given(run, at, 1);
    run->given[run->given_count++].i = n;
    return 0;
}

INLINE Unit give_float(Run *run, Place at, double x) { return give_int(run, at, (Word){.f = x}.i); }
