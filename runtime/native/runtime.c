/* Memory, and the coroutine in which a program runs.

   A program has a stack of its own, large enough for deep recursion. To print, to fail or to end, it switches back
   to Python's stack. An abandoned run needs no unwinding, since all its memory is on one list. */

#define _XOPEN_SOURCE 700
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>

#include "nablam.h"

#define EXPORT __attribute__((visibility("default")))
enum { LINE = 64, FIRST_ARENA = 4 * PAGE, HUGE = 1 << 22, SPARE_LISTS = 61, MOST_SPARE = 1 << 26 };
enum { STACK_MARGIN = 1 << 23, FIRST_STACK = 2 * STACK_MARGIN, DECLARED_STACK = 1 << 15 };

/* It lies in memory from `start` on, so placed that the items of an array begin on a cache line. */
typedef struct Block { struct Block *next, *previous; Int size; void *start; } Block;

/* It lies at the top of the addresses that it has `reserved`, of which only `usable` bytes count as memory. Freed blocks
   go with it to the next run. All on one list have one size, and a list is dropped when another size needs it. */
typedef struct { Int reserved, usable, spared, overflowed; Block *spares[SPARE_LISTS]; } __attribute__((aligned(16))) Stack;

typedef struct {
    Run run;
    Block blocks;
    Page none, *empty;                    /* What `pages` starts with, and those that may take any size. */
    Page *roomy[LARGEST_POOLED / 8 + 1];  /* Those that were full and have room again. */
    char *arena, *arena_end;              /* Where new pages come from. */
    Int arena_size, memory, room, stack_size, last_given;
    int *pending;                         /* Where `calls` starts. */
    Stack *stack, **spare_stack;          /* The spare is one for all the programs of the process. */
    volatile sig_atomic_t interruptible;  /* False in Python, between the stacks, and while malloc holds a lock. */
    ucontext_t python, native;
} Coroutine;

/* ---- The stack ---- */

static char *top_of(Stack *stack) { return (char *)(stack + 1); }

static Block *take_spare(Stack *stack, Block **list) {
    Block *block = *list;
    *list = block->next, stack->spared -= block->size;
    return block;
}

static void drop_spares(Stack *stack) {
    for (Block **list = stack->spares; stack->spared; list++)
        while (*list) free(take_spare(stack, list)->start);
    stack->overflowed = false;
}

static void unmap(Stack *stack) { if (stack) drop_spares(stack), munmap(top_of(stack) - stack->reserved, stack->reserved); }

/* Null if the system has no room even for a small one. */
static Stack *map_stack(Int size) {
    for (; size >= FIRST_STACK; size = size / FIRST_STACK / 2 * FIRST_STACK) {
        char *bottom = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
        if (bottom == MAP_FAILED) continue;
        Stack *stack = (Stack *)(bottom + size) - 1;
        if (!mprotect(bottom + size - FIRST_STACK, FIRST_STACK, PROT_READ | PROT_WRITE))
            return *stack = (Stack){size, FIRST_STACK}, stack;
        munmap(bottom, size);
    }
    return NULL;
}

static Stack *borrow_stack(Coroutine *self) {
    Stack *stack = __atomic_exchange_n(self->spare_stack, NULL, __ATOMIC_ACQ_REL);
    if (stack && stack->reserved >= self->stack_size) return stack;
    unmap(stack);
    return map_stack(self->stack_size);
}

/* A stack is kept for the next run unless it has grown, or takes a share of a limited address space. */
static void return_stack(Coroutine *self) {
    Stack *stack = self->stack;
    struct rlimit limit;
    self->stack = NULL;
    if (stack && stack->usable == FIRST_STACK)
        if (stack->reserved == FIRST_STACK || (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur == RLIM_INFINITY))
            stack = __atomic_exchange_n(self->spare_stack, stack, __ATOMIC_ACQ_REL);
    unmap(stack);
}

void grow_stack(Run *run, Place at) {
    Coroutine *self = (Coroutine *)run;
    Int usable = self->stack->usable + FIRST_STACK;
    char *bottom = top_of(self->stack) - usable;
    if (usable > MIN(self->stack_size, self->stack->reserved) || mprotect(bottom, FIRST_STACK, PROT_READ | PROT_WRITE))
        stop(run, at, NO_STACK, 0, 0);
    self->stack->usable = usable, run->stack_limit = bottom + STACK_MARGIN;
}

/* ---- Switching ---- */

static void switch_to_python(Coroutine *self, int why) {
    self->interruptible = false, self->run.why = why;
    swapcontext(&self->native, &self->python);
}

static void set_interruptible(Run *run, Bool now) {
    Coroutine *self = (Coroutine *)run;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    self->interruptible = now;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (now && run->interrupted) switch_to_python(self, INTERRUPTED), set_interruptible(run, true);
}

void stop(Run *run, Place at, int why, Int a, Int b) {
    set_interruptible(run, false);
    run->why = why, run->at = at, run->words[0].i = a, run->words[1].i = b;
    setcontext(&((Coroutine *)run)->python);
    abort();
}

Word ask(Run *run, Place at, int count, const Word *operands) {
    set_interruptible(run, false);
    run->at = at;
    memcpy(run->words, operands, count * sizeof(Word));
    switch_to_python((Coroutine *)run, PRIMITIVE);
    set_interruptible(run, true);
    return run->words[0];
}

/* Ctrl-C suspends the run inside the signal handler, so loops need not poll. It goes on if Python's own handler
   returns. A handler is the whole process's, so this is the only global, and only Python's main thread sets it. */
static struct { Coroutine *volatile coroutine; pthread_t thread; } listener;

static void interrupt(int number) {
    if (!pthread_equal(pthread_self(), listener.thread)) {
        pthread_kill(listener.thread, number);
        return;
    }
    listener.coroutine->run.interrupted = true;
    if (listener.coroutine->interruptible) set_interruptible(&listener.coroutine->run, true);
}

/* Go on until the program needs Python, and say why it does. */
EXPORT int resume(Coroutine *self, int on_main_thread) {
    struct sigaction mine = {.sa_handler = interrupt}, before;
    if (on_main_thread) {
        listener.coroutine = self, listener.thread = pthread_self();
        sigaction(SIGINT, &mine, &before);
        if (before.sa_handler == SIG_IGN || before.sa_handler == SIG_DFL) sigaction(SIGINT, &before, NULL);
    }
    swapcontext(&self->python, &self->native);
    if (on_main_thread) sigaction(SIGINT, &before, NULL);
    return self->run.why;
}

static void begin(unsigned high, unsigned low) {  /* makecontext passes only ints. */
    Coroutine *self = (Coroutine *)((unsigned long)high << 32 | low);
    set_interruptible(&self->run, true);
    program(&self->run, self->room);
    stop(&self->run, 0, DONE, 0, 0);
}

EXPORT int start(Coroutine *self, int on_main_thread, const char *words, Int size) {
    Run *run = &self->run;
    self->last_given = run->given_count;
    run->float_ops = run->refs = run->interrupted = run->given_count = 0;
    for (int k = 0; k <= LARGEST_POOLED / 8; k++) run->pages[k] = &self->none, self->roomy[k] = NULL;
    self->empty = NULL, self->arena = self->arena_end = NULL, self->arena_size = FIRST_ARENA;
    run->least_room = run->floor = self->room;
    run->taken = (const Word *)words, run->taken_end = run->taken + size / sizeof(Word);
    if (!(self->stack = borrow_stack(self))) return NO_START;
    run->stack_limit = top_of(self->stack) - FIRST_STACK + STACK_MARGIN;
    getcontext(&self->native);
    /* Only the top is declared, since on some systems makecontext zeroes all that it is told of. */
    self->native.uc_stack = (stack_t){.ss_sp = (char *)self->stack - DECLARED_STACK, .ss_size = DECLARED_STACK};
    unsigned long address = (unsigned long)self;
    makecontext(&self->native, (void (*)(void))begin, 2, (unsigned)(address >> 32), (unsigned)address);
    return resume(self, on_main_thread);
}

double processor_time(void) {
    struct timespec now;
    return clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now), now.tv_sec + now.tv_nsec / 1e9;
}

/* ---- Memory ---- */

/* A large block is touched far sooner in huge pages, where the system gives them only on request. */
static void advise(void *start, Int size) {
#ifdef MADV_HUGEPAGE
    if (size >= HUGE) madvise((void *)((Int)start & -4096), size, MADV_HUGEPAGE);
#endif
}

static Block *from_system(Int size) {
    char *start = malloc(sizeof(Block) + size + (POOLING ? LINE : 0));
    if (!start) return NULL;
    Block *block = (Block *)(start + (POOLING ? -(Int)(start + sizeof(Block) + sizeof(Array)) & (LINE - 1) : 0));
    return advise(start, size), block->start = start, block;
}

/* A loop frees and makes arrays of one size. Through malloc, their pages would go to the system and back each turn. */
static Block **spares_of(Coroutine *self, Int size) {
    Block **list = &self->stack->spares[size / 8 % SPARE_LISTS];
    while (*list && (*list)->size != size) free(take_spare(self->stack, list)->start);
    return list;
}

static void *new_block(Coroutine *self, Int size) {
    if (size > self->memory - self->run.held) return NULL;
    Block **list = spares_of(self, size), *block = *list ? take_spare(self->stack, list) : from_system(size);
    if (!block) return NULL;
    *block = (Block){self->blocks.next, &self->blocks, size, block->start};
    block->next->previous = block->previous->next = block;
    self->run.held += size;
    return block + 1;
}

static void free_block(Run *run, Block *block) {
    block->next->previous = block->previous;
    block->previous->next = block->next;
    run->held -= block->size;
    Coroutine *self = (Coroutine *)run;
    Block **list = spares_of(self, block->size);
    if (!POOLING || self->stack->spared + block->size > MOST_SPARE) free(block->start), self->stack->overflowed = true;
    else block->next = *list, *list = block, self->stack->spared += block->size;
}

static Int capacity(Page *page) { return (PAGE - sizeof(Page)) / page->size; }

static void unlist(Coroutine *self, Page *page) {
    if (page->next) page->next->previous = page->previous;
    *(page->previous ? &page->previous->next : &self->roomy[page->size / 8]) = page->next;
}

/* A page that is a quarter free serves its size again, and an empty one any size. */
void reuse_page(Run *run, Page *page) {
    Coroutine *self = (Coroutine *)run;
    Page **list = &self->roomy[page->size / 8];
    if (page->is_listed) return unlist(self, page), page->next = self->empty, (void)(self->empty = page);
    page->is_listed = true, page->patience = capacity(page) - capacity(page) / 4;
    page->previous = NULL, page->next = *list;
    if (*list) (*list)->previous = page;
    *list = page;
}

/* Its objects are handed out in the order in which they lie. A short run should not pay for a large arena. */
static Page *new_page(Coroutine *self, Int size) {
    Page *page = self->empty;
    if (page) {
        self->empty = page->next;
    } else {
        if (self->arena == self->arena_end) {
            char *block = new_block(self, self->arena_size + PAGE);
            if (!block) return NULL;
            self->arena = (char *)(((Int)block + PAGE - 1) & -PAGE), self->arena_end = self->arena + self->arena_size;
            self->arena_size = MIN(2 * self->arena_size, 2 * HUGE);
        }
        page = (Page *)self->arena, self->arena += PAGE;
    }
    char *next = self->empty ? (char *)self->empty : self->arena;
    return *page = (Page){.unused = PAGE - sizeof(Page), .onward = next - (char *)page, .size = size}, page;
}

/* `size` is a whole number of words. Null if there is no memory. */
static void *try_allocate(Run *run, Int size) {
    Coroutine *self = (Coroutine *)run;
    if (!is_pooled(size)) return new_block(self, size);
    Page *full = run->pages[size / 8], *page = self->roomy[size / 8];
    if (!full->free && full->unused < size) {
        if (page) unlist(self, page);
        else if (!(page = new_page(self, size))) return NULL;
        if (full != &self->none) full->is_listed = false, full->patience = capacity(full) / 4;
        run->pages[size / 8] = page, page->patience = -1;  /* The page in use keeps no count. */
    }
    return new_object(run, 0, size);
}

void *allocate(Run *run, Place at, Int size) {
    set_interruptible(run, false);
    void *object = try_allocate(run, size);
    if (!object) stop(run, at, NO_MEMORY, 0, 0);
    set_interruptible(run, true);
    return object;
}

void *allocate_array(Run *run, Place at, Int size) { return new_object(run, at, size); }

void free_large(Run *run, Header *object) {
    set_interruptible(run, false);
    free_block(run, (Block *)object - 1);
    set_interruptible(run, true);
}

void *copy_items(Run *run, Place at, int shape, Int length, const void *items) {
    Array *array = new_object(run, at, array_size(shape, length));
    array->header = ONE + shape, array->length = length;
    memcpy(array->items, items, length * shapes[shape].size);
    return array;
}

/* Give up the counts that one object or item holds. The dead join a list through their headers, not the stack. */
INLINE Header *release_all(Header **words, const Shape *shape, Header *dead) {
    for (int k = 0; k < shape->count; k++) {
        Header *child = words[shape->pointers[k]];
        if (is_constant(child) || (*child -= ONE) >= ONE) continue;
        *child += (Header)dead * ONE;
        dead = child;
    }
    return dead;
}

/* Free an object and all that only it held. */
void destroy(Run *run, Header *object) {
    for (Header *dead; object; object = dead) {
        const Shape *shape = &shapes[*object % ONE];
        dead = (Header *)(*object / ONE);
        Int size = shape->size;
        __builtin_prefetch((char *)object - 2 * PAGE, 1);  /* What an object holds is older. */
        if (shape->is_array) {
            Int length = ((Array *)object)->length;
            Header **item = (Header **)((Array *)object)->items;
            for (Int i = 0; shape->count && i < length; i++, item += size / 8) dead = release_all(item, shape, dead);
            size = array_size(*object % ONE, length);
        } else {
            dead = release_all((Header **)object, shape, dead);
        }
        free_object(run, object, size);
    }
}

void more_calls(Run *run, Place at, Int room) {
    Coroutine *self = (Coroutine *)run;
    Int count = 2 * (self->room - room) + 64;
    if (room <= 0) stop(run, at, TOO_DEEP, 0, 0);
    set_interruptible(run, false);
    int *pending = realloc(self->pending, count * sizeof(int));
    if (!pending) stop(run, at, NO_STACK, 0, 0);
    self->pending = pending, run->floor = MAX(self->room - count, 0);
    run->calls = (int *)((Int)pending + self->room * sizeof(int));
    set_interruptible(run, true);
}

/* A run is likely to give as much as the one before. */
void more_given(Run *run, Place at, Int count) {
    Int limit = MAX(2 * run->given_limit + count + 64, ((Coroutine *)run)->last_given);
    set_interruptible(run, false);
    Word *given = realloc(run->given, limit * sizeof(Word));
    if (!given) stop(run, at, NO_MEMORY, 0, 0);
    advise(run->given = given, (run->given_limit = limit) * sizeof(Word));
    set_interruptible(run, true);
}

Unit give_items(Run *run, Place at, const void *whole) {
    const Array *array = whole;
    if (array->length > run->given_limit - run->given_count) more_given(run, at, array->length);
    if (array->length) memcpy(run->given + run->given_count, array->items, array->length * sizeof(Word));
    return run->given_count += array->length, 0;
}

void *take_items(Run *run, Place at, int shape, Int count) {
    if (!count) return copy_items(run, at, shape, 0, "");
    if (count < 0 || count > run->blocks->count) stop(run, at, NO_WORDS, 0, 0);
    void *array = copy_items(run, at, shape, count, run->blocks->items);
    run->blocks->items += count;
    if (!(run->blocks->count -= count)) run->blocks++;
    return array;
}

/* For the words that Python has taken over. */
EXPORT void free_given(Word *given) { free(given); }

/* For Python to fill: an array or a string. Null if there is no memory. */
EXPORT Array *make_array(Run *run, int shape, Int length) {
    Array *array = try_allocate(run, array_size(shape, length));
    if (array && !shape) *(String *)array = (String){0};
    if (array) *array = (Array){ONE + shape, length};
    return array;
}

/* Free all that the last run left, cycles too. */
EXPORT void clear(Coroutine *self) {
    while (self->blocks.next != &self->blocks) free_block(&self->run, self->blocks.next);
    if (self->stack && self->stack->overflowed) drop_spares(self->stack);  /* Or old sizes would keep new ones out. */
    free(self->pending);
    self->run.region = self->pending = NULL;
    return_stack(self);
}

EXPORT void free_spares(Coroutine *self) { unmap(__atomic_exchange_n(self->spare_stack, NULL, __ATOMIC_ACQ_REL)); }

EXPORT Coroutine *create(Int room, Int stack_size, Int memory, Stack **spare_stack) {
    Coroutine *self = calloc(1, sizeof(Coroutine));
    if (!self) return NULL;
    self->blocks.next = self->blocks.previous = &self->blocks;
    self->room = room, self->memory = memory, self->spare_stack = spare_stack;
    self->stack_size = MAX(stack_size / FIRST_STACK, 1) * FIRST_STACK;
    return self;
}

EXPORT void dispose(Coroutine *self) {
    free(self->run.given);
    free(self);
}
