/* Strings. An index counts characters, so beyond ASCII a string remembers where it was last read. */

#include <string.h>

#include "nablam.h"

static String *object_of(String *text) { return (String *)((Int)text & -2); }

static String *new_string(Run *run, Place at, Int length) {
    String *text = new_object(run, at, array_size(0, length));
    *text = (String){ONE, length};
    return text;
}

static char *put(char *end, String *text) {
    return (char *)memcpy(end, object_of(text)->items, object_of(text)->length) + object_of(text)->length;
}

Int compare(String *a, String *b) {
    a = object_of(a), b = object_of(b);
    int order = memcmp(a->items, b->items, a->length < b->length ? a->length : b->length);
    return order ? order : a->length - b->length;
}

String *join(Run *run, Place at, String *a, String *b) {
    String *text = new_string(run, at, object_of(a)->length + object_of(b)->length);
    put(put(text->items, a), b);
    return text;
}

String *concatenate(Run *run, Place at, String *separator, Variant *texts) {
    struct Cons { Header header; String *head; struct Cons *tail; } *first = (struct Cons *)texts;
    Int length = 0;
    for (struct Cons *cell = first; !is_constant(cell); cell = cell->tail)
        length += object_of(cell->head)->length + (cell == first ? 0 : object_of(separator)->length);
    String *text = new_string(run, at, length);
    char *end = text->items;
    for (struct Cons *cell = first; !is_constant(cell); cell = cell->tail)
        end = put(cell == first ? end : put(end, separator), cell->head);
    return text;
}

String *string_of_int(Run *run, Place at, Int n) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    for (Int rest = n; rest || first == end; rest /= 10) *--first = '0' + __builtin_labs(rest % 10);
    if (n < 0) *--first = '-';
    String *text = new_string(run, at, end - first);
    memcpy(text->items, first, end - first);
    return text;
}

static Bool continues(char byte) { return (byte & 0xC0) == 0x80; }

Int characters(Run *run, Place at, String *text) {
    text = object_of(text);
    Int count = __atomic_load_n(&text->characters, __ATOMIC_RELAXED);  /* Threads share a literal. */
    if (count) return count;
    for (Int i = 0; i < text->length; i++) count += !continues(text->items[i]);
    __atomic_store_n(&text->characters, count, __ATOMIC_RELAXED);
    return count;
}

/* Where a character starts. The text has been counted. */
static Int offset_of(String *text, Int index) {
    if (text->characters == text->length) return index;
    unsigned long cursor = __atomic_load_n(&text->cursor, __ATOMIC_RELAXED);
    Int here = cursor >> 32, offset = (unsigned)cursor;
    if (index < here - index) here = offset = 0;
    for (; here < index; here++) do offset++; while (offset < text->length && continues(text->items[offset]));
    for (; here > index; here--) do offset--; while (continues(text->items[offset]));
    if (offset < 1L << 32) __atomic_store_n(&text->cursor, (unsigned long)index << 32 | offset, __ATOMIC_RELAXED);
    return offset;
}

Int code_at(Run *run, Place at, String *text, Int index) {
    if ((unsigned long)index >= characters(run, at, text)) stop(run, at, PRIMITIVE, (Int)text, index);
    const unsigned char *bytes = (unsigned char *)object_of(text)->items + offset_of(object_of(text), index);
    if (*bytes < 0x80) return *bytes;
    Int more = *bytes < 0xE0 ? 1 : *bytes < 0xF0 ? 2 : 3, code = *bytes & 0x3F >> more;
    for (Int k = 1; k <= more; k++) code = code << 6 | (bytes[k] & 0x3F);
    return code;
}

String *substring(Run *run, Place at, String *text, Int start, Int count) {
    if (start < 0 || count < 0 || start > characters(run, at, text) - count)
        return ask(run, at, 3, (Word[]){{.p = text}, {.i = start}, {.i = count}}).p;
    Int first = offset_of(object_of(text), start), end = offset_of(object_of(text), start + count);
    String *part = new_string(run, at, end - first);
    memcpy(part->items, object_of(text)->items + first, end - first);
    return part;
}

String *string_of_code(Run *run, Place at, Int code) {
    if (code < 0 || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return ask(run, at, 1, &(Word){.i = code}).p;
    Int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    String *text = new_string(run, at, 1 + more);
    for (Int k = more; k; k--, code >>= 6) text->items[k] = 0x80 | (code & 0x3F);
    text->items[0] = more ? 0xFF80 >> more | code : code;
    return text;
}
