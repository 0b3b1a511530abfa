/* Circular intrusive lists. The `next` links are whole at every moment, which list_repair() relies on. */
#ifndef TENON_CORE_LIST_H
#define TENON_CORE_LIST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For qsort() and its relatives. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

typedef struct list {
    struct list *previous;
    struct list *next;
} list;

static inline void list_init(list *head)
{
    head->previous = head->next = head;
}

static inline bool list_is_empty(const list *head)
{
    return head->next == head;
}

static inline void list_append(list *head, list *item)
{
    item->previous = head->previous;
    item->next = head;
    atomic_signal_fence(memory_order_seq_cst);
    head->previous->next = item;
    head->previous = item;
}

static inline void list_remove(list *item)
{
    item->previous->next = item->next;
    item->next->previous = item->previous;
    atomic_signal_fence(memory_order_seq_cst);
    list_init(item);
}

/* For a list that another thread was changing when the process forked. */
static inline void list_repair(list *head)
{
    list *at = head;
    do {
        at->next->previous = at;
        at = at->next;
    } while (at != head);
}

#endif
