/* What follows this is too long to optimise. Its most frequent statements become plain calls, which compile fastest. */

static void call_retain(void *value) { retain(value); }
static void call_release(Run *run, void *value) { release(run, value); }

static void *copy_object(Run *run, Place at, Int size, const void *object) {
    return __builtin_memcpy(new_object(run, at, size), object, size);
}

#undef NEW
#define NEW(at, shape, ...) copy_object(run, AT(at), sizeof(struct shape), &(struct shape){ONE + shape, __VA_ARGS__})
#undef ARRAY
#define ARRAY(at, shape, length, type, ...) copy_items(run, AT(at), shape, length, (type const[]){__VA_ARGS__})
#define retain call_retain
#define release call_release

#ifdef __clang__
#pragma clang optimize off
#else
#pragma GCC optimize("O0", "wrapv")
#endif
