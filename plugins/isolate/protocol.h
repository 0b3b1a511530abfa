/* What crosses between the plugin and its helper process. Both come from one build, so structs cross as they
 * are. The helper trusts the plugin; the plugin trusts nothing that the helper sends. */
#ifndef ISOLATE_PROTOCOL_H
#define ISOLATE_PROTOCOL_H

#include <stdatomic.h>
#include <sys/types.h>
#include <tenon/plugin.h>

enum {
    HELPER_SOCKET = 3,
    MESSAGE_MAGIC = 0x344e4e54, /* changes with the protocol */
    MAX_TEXT_BYTES = 2048,
    MAX_KEY_BYTES = 8192,
    MAX_DESCRIPTION_BYTES = 1 << 20,
};
#define NO_NODE UINT32_MAX

/* A handle is the helper's name for an object, which the plugin only passes back. */
typedef enum message_kind {
    /* Requests, each answered by DONE. */
    ASK_GREET,    /* descriptor: a `control` page */
    ASK_LOAD,     /* image: tenon_isolation; gives the description's size and the ABI version */
    ASK_DESCRIBE, /* data: texts for name, version, summary, and DESCRIBED_FIELDS for each option */
    ASK_OPEN,     /* image: tenon_setup; data: offer */
    ASK_LIST_DEVICES,
    ASK_EVALUATE,        /* image: tenon_node; data: each output */
    ASK_CLAIMS_CUSTOM,   /* payload: a custom operator's name, with its NUL */
    ASK_INFER,           /* image: tenon_node; data: types, shapes */
    ASK_MAP_IMAGE,       /* image: constants, or tenon_graph with a payload of constant_place; gives a handle.
                          * With a first value, it is no image but a file of the cache on disk */
    ASK_END_GRAPH,       /* graph */
    ASK_UNMAP_IMAGE,     /* image */
    ASK_SUPPORTS,        /* graph, and `node` */
    ASK_WANTS_PARTITION, /* as the next, but gives nothing */
    ASK_COMPILE, /* graph, node count from `node`, input count; payload: boundary ids; gives a handle */
    ASK_RELEASE_EXECUTABLE, /* executable */
    ASK_PREPARE,            /* executable; gives a handle */
    ASK_RELEASE_INSTANCE,   /* instance */
    ASK_ATTACH,             /* instance, block index, bytes; descriptor: the block */
    ASK_BIND,               /* instance; payload: a shared_span for each input and output */
    ASK_RECOVER,            /* instance; gives its health */
    ASK_EXECUTE,            /* instance, profile */
    ASK_DESTROY,
    ASK_CLOSE, /* the helper exits afterwards */
    ASK_COUNT,

    /* From the helper, while it works on a request. */
    TELL_DONE,      /* `status`; if that is a failure, `node` and payload: its cause */
    TELL_DATA,      /* payload: the next piece of the result */
    TELL_REPORT,    /* severity, `status`, `node`; payload: text */
    TELL_NOTE,      /* payload: text */
    TELL_TIME,      /* first, count, nanoseconds */
    TELL_FALL_BACK, /* payload: the reason; answered */
    TELL_PROGRESS,  /* done, total; payload: text */
    TELL_FIND,      /* whether it is for the plugin; payload: the key. Answered with bytes and a descriptor */
    TELL_KEEP, /* the same, and its bytes. If the answer is TENON_OK, a TELL_DATA follows for each piece */
    ANSWER,
} message_kind;

typedef struct message {
    uint32_t magic;
    uint32_t sequence; /* of the request */
    uint32_t kind;
    uint32_t phase;
    uint32_t status;
    uint32_t node; /* an id, or NO_NODE */
    uint64_t model, session;
    uint64_t values[3]; /* as listed above, in that order */
    uint64_t payload_bytes;
} message;

typedef struct control {
    atomic_uint stopped; /* the sequence number of a request that should fail at its next poll */
} control;

/* An image is a sealed file of structs whose pointers are offsets until the helper has mapped it. */
typedef struct image_header {
    size_t root;
    size_t relocations; /* the offset of a list of the pointers' offsets */
    size_t relocation_count;
} image_header;

/* Where the value of a graph's tensor lies in an image of constants. */
typedef struct constant_place {
    uint64_t tensor; /* an id */
    uint64_t image;  /* a handle */
    uint64_t offset;
} constant_place;

/* Type, least, most (in decimal), name, default, help, choices. An empty text stands for NULL. */
enum { DESCRIBED_FIELDS = 7 };

typedef struct offer {
    uint32_t backend_flags;
    uint8_t has_backend, has_evaluator, claims_custom, recovers, says_what_it_knows, weighs_partitions;
    uint8_t knows[TENON_OP_COUNT];
} offer;

typedef struct shared_span {
    size_t block; /* an index that was attached */
    size_t offset;
    size_t bytes;
} shared_span;

/* wire.c. One sendmsg() of the message and its payload, from byte `sent` on. `fd` may be -1. */
ssize_t wire_send(int socket, const message *head, const void *payload, int fd, size_t sent, int flags);

#endif
