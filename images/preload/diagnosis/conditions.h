/* The library that only a diagnostic run loads. README.md says what it does and how to build it. */
#pragma once
#include "../pins.h"
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define SECOND INT64_C(1000000000)
#define MILLISECOND INT64_C(1000000)

/* What /job/conditions holds. `Conditions` in reproduction/trials.py starts with the same fields. */
struct conditions {
    int64_t clock_start, clock_tick, clock_shift, fixed_addresses, in_turn, jitter, pids, other_machine;
    int64_t clock_pace, other_allocator;
};

const struct conditions *conditions(void);

/* How far a thread's scripted clocks have come. A new thread starts where its parent was. */
struct elapsed {
    int64_t wall, monotonic;
};

struct elapsed *elapsed(void);

/* Really waits, and moves no scripted clock. */
void pause_for(int64_t nanoseconds);
