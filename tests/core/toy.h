/* Three test plugins, "a", "b" and "c". Each is a small float backend that misbehaves as its knobs say. */
#ifndef TESTS_TOY_H
#define TESTS_TOY_H

#include "tests/support/rig.h"

typedef struct toy {
    /* Knobs */
    const char *takes;       /* operator names among add, mul, neg and custom; NULL is all but custom */
    const char *fails_in;    /* the name of an entry, such as "compile" */
    const char *fails_at;    /* a node's name: executing it fails */
    uint32_t allocators;     /* registered as "first" and "second" */
    const char *unregisters; /* this allocator, when its backend is destroyed */
    uint32_t least_nodes;    /* it declines a smaller partition */
    bool reshapes;           /* it claims to, and can then be compiled but not run */
    size_t most_elements;    /* unless this is set. It then declines larger shapes, and `mul` of them */
    size_t leaked_block;     /* bytes */
    size_t leaked_heap;      /* bytes */
    size_t extra_scratch;    /* declared and taken */
    size_t undeclared_scratch;
    bool frees_in_close; /* the leaked block */
    bool hooks;
    bool custom_only;
    bool stands_in;
    bool never_polls;
    void (*during_compile)(void);
    void (*during_execute)(void);

    /* What it saw */
    const char *name;
    const tenon_block *block; /* the leaked one */
    uint32_t compilations;
    uint32_t packings;
    uint32_t live_blocks;
    uint32_t heard_count;
    tenon_failure last_heard;
    const void *input_seen;
    const void *output_seen;
    const void *scratch_seen;
} toy;

extern toy toys[3];
/* Such as "a.destroy a.first.destroy a.close ". */
extern char toy_journal[1024];

tenon_plugin_entry_fn toy_entry;
/* Sets all knobs back and clears the journal. */
void toys_reset(void);
/* Opens a rig with the three, and `plugins` from the build tree. */
void toys_open(rig *r, const char *plugins, const char *const *overrides);
tenon_status toys_try_open(rig *r, const char *plugins, const char *const *overrides);

/* y = -((x + 1,2,3,4) * 2), with nodes named "plus", "times" and "minus". The argument points to the number
 * of rows of x [rows,4], which may be TENON_UNKNOWN; NULL means 1. */
void build_chain(const tenon_cursor *at, void *rows);
/* Runs such a model and checks its result. */
void check_chain(rig *r, tenon_session *session);

#endif
