/* tenon-helper: the process in which an isolated plugin runs. It serves one request at a time. It links the
 * core's host, so the plugin meets the same ledger, allocators and weight cache as in the application. */
#ifndef ISOLATE_HELPER_H
#define ISOLATE_HELPER_H

#include "../protocol.h"
#include "core/host/frame.h"

typedef struct mapping {
    void *start;
    size_t bytes;
    const void *root;
} mapping;

/* The request that is being served. */
typedef struct job {
    call call;
    message request;
    const void *payload;
    int fd;              /* that came with it, or -1; closed afterwards unless taken */
    uint64_t results[3]; /* for the reply */
} job;

/* host.c */
extern plugin guest;                /* the one plugin of this process */
extern const control *control_page; /* shared with the application */
void start_host(void);
/* Makes the call's reports and notes go to the application. */
void begin_call(call *c, tenon_phase phase);
/* Comes before each reply. `failed` is the call whose failure the reply carries, or NULL. */
void flush_records(const call *failed);

/* store.c */
void use_applications_store(void);

/* supervisor.c: returns in a new child, while this process stays to watch over it. */
void fork_worker(pid_t application);

/* main.c. These belong to the current request, and end the process if the application has gone. */
const message *current_request(void);
void tell(message head, const void *payload);
void tell_text(message head, const char *text);
void tell_data(const void *data, size_t bytes);
message await_answer(int *fd); /* sets *fd only if one comes with it */
tenon_status map_image(job *j, mapping *image);
void unmap_image(const mapping *image);

/* lifecycle.c and backend.c: one for each request */
typedef tenon_status service(job *j);
service serve_greet, serve_load, serve_describe, serve_open, serve_destroy, serve_close;
service serve_list_devices, serve_evaluate, serve_claims_custom, serve_infer, serve_map_image,
    serve_end_graph, serve_recover, serve_unmap_image, serve_supports, serve_wants_partition, serve_compile,
    serve_release_executable, serve_prepare, serve_release_instance, serve_attach, serve_bind, serve_execute;

#endif
