/* A plugin's locks in the child of a fork(). */
#ifndef COMMON_LOCKS_H
#define COMMON_LOCKS_H

#include <pthread.h>
#include <stdbool.h>

/* For `after_fork`. Leaves the lock free, and returns whether a thread of the parent held it. */
static inline bool lock_was_held_at_fork(pthread_mutex_t *lock)
{
    bool was_held = pthread_mutex_trylock(lock) != 0;
    if (was_held)
        pthread_mutex_init(lock, NULL);
    else
        pthread_mutex_unlock(lock);
    return was_held;
}

#endif
