/* The loop of requests, and the socket. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "helper.h"

static service *const services[ASK_COUNT] = {
    [ASK_GREET] = serve_greet,
    [ASK_LOAD] = serve_load,
    [ASK_DESCRIBE] = serve_describe,
    [ASK_OPEN] = serve_open,
    [ASK_LIST_DEVICES] = serve_list_devices,
    [ASK_EVALUATE] = serve_evaluate,
    [ASK_CLAIMS_CUSTOM] = serve_claims_custom,
    [ASK_INFER] = serve_infer,
    [ASK_MAP_IMAGE] = serve_map_image,
    [ASK_END_GRAPH] = serve_end_graph,
    [ASK_UNMAP_IMAGE] = serve_unmap_image,
    [ASK_SUPPORTS] = serve_supports,
    [ASK_WANTS_PARTITION] = serve_wants_partition,
    [ASK_COMPILE] = serve_compile,
    [ASK_RELEASE_EXECUTABLE] = serve_release_executable,
    [ASK_PREPARE] = serve_prepare,
    [ASK_RELEASE_INSTANCE] = serve_release_instance,
    [ASK_ATTACH] = serve_attach,
    [ASK_BIND] = serve_bind,
    [ASK_RECOVER] = serve_recover,
    [ASK_EXECUTE] = serve_execute,
    [ASK_DESTROY] = serve_destroy,
    [ASK_CLOSE] = serve_close,
};

/* The application has gone, or the plugin has closed the descriptor. Its destructors must not run: they may
 * hang. */
static _Noreturn void lose_socket(void)
{
    _exit(EXIT_FAILURE);
}

static job current;

const message *current_request(void)
{
    return &current.request;
}

void tell(message head, const void *payload)
{
    head.magic = MESSAGE_MAGIC;
    head.sequence = current.request.sequence;
    for (size_t sent = 0; sent < sizeof head + head.payload_bytes;) {
        ssize_t moved = wire_send(HELPER_SOCKET, &head, payload, -1, sent, 0);
        if (moved < 0 && errno != EINTR)
            lose_socket();
        sent += moved > 0 ? (size_t)moved : 0;
    }
}

void tell_text(message head, const char *text)
{
    head.payload_bytes = strnlen(text, MAX_TEXT_BYTES - 1);
    tell(head, text);
}

void tell_data(const void *data, size_t bytes)
{
    tell((message){.kind = TELL_DATA, .payload_bytes = bytes}, data);
}

static void receive(void *data, size_t bytes, int *fd)
{
    for (size_t got = 0; got < bytes;) {
        alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof *fd)];
        struct msghdr packet = {.msg_iov = &(struct iovec){(char *)data + got, bytes - got},
                                .msg_iovlen = 1,
                                .msg_control = rights,
                                .msg_controllen = sizeof rights};
        ssize_t moved = recvmsg(HELPER_SOCKET, &packet, MSG_CMSG_CLOEXEC);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            lose_socket();
        if (moved > 0 && CMSG_FIRSTHDR(&packet) && CMSG_FIRSTHDR(&packet)->cmsg_len == CMSG_LEN(sizeof *fd))
            memcpy(fd, CMSG_DATA(CMSG_FIRSTHDR(&packet)), sizeof *fd);
        got += moved > 0 ? (size_t)moved : 0;
    }
}

message await_answer(int *fd)
{
    message answer;
    receive(&answer, sizeof answer, fd);
    return answer;
}

tenon_status map_image(job *j, mapping *image)
{
    struct stat file;
    char *start = fstat(j->fd, &file) == 0
                      ? mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, j->fd, 0)
                      : MAP_FAILED;
    if (start == MAP_FAILED)
        return FAIL(&j->call, TENON_ERROR_MEMORY, NULL, "the helper process cannot map its work: %s",
                    strerror(errno));
    static const image_header no_pointers;
    bool is_cached = j->request.kind == ASK_MAP_IMAGE && j->request.values[0];
    const image_header *header = is_cached ? &no_pointers : (const image_header *)start;
    const size_t *relocations = (const size_t *)(start + header->relocations);
    for (size_t i = 0; i < header->relocation_count; i++)
        *(uintptr_t *)(start + relocations[i]) += (uintptr_t)start;
    *image = (mapping){start, (size_t)file.st_size, start + header->root};
    return TENON_OK;
}

void unmap_image(const mapping *image)
{
    munmap(image->start, image->bytes);
}

static void reply(const job *j, tenon_status status)
{
    const tenon_node *node = status != TENON_OK ? j->call.failed_node : NULL;
    flush_records(status != TENON_OK ? &j->call : NULL);
    tell_text((message){.kind = TELL_DONE,
                        .status = status,
                        .node = node ? node->id : NO_NODE,
                        .values = {j->results[0], j->results[1], j->results[2]}},
              status != TENON_OK ? j->call.failure.message : "");
}

/* Returns whether there may be another. */
static bool serve_one(void)
{
    job *j = &current;
    j->fd = -1;
    receive(&j->request, sizeof j->request, &j->fd);
    if (j->request.magic != MESSAGE_MAGIC || j->request.kind >= ASK_COUNT) {
        fputs("tenon-helper: the application runs another version of Tenon\n", stderr);
        _exit(EXIT_FAILURE);
    }
    void *payload = j->request.payload_bytes ? malloc((size_t)j->request.payload_bytes) : NULL;
    if (j->request.payload_bytes && !payload)
        _exit(EXIT_FAILURE);
    receive(payload, (size_t)j->request.payload_bytes, &j->fd);
    j->payload = payload;
    memset(j->results, 0, sizeof j->results);
    begin_call(&j->call, j->request.phase);
    // NOLINTBEGIN(performance-no-int-to-ptr): identities, never followed
    j->call.context.model = (const void *)(uintptr_t)j->request.model;
    j->call.context.session = (const void *)(uintptr_t)j->request.session;
    // NOLINTEND(performance-no-int-to-ptr)
    tenon_status status = services[j->request.kind](j);
    free(payload);
    if (j->fd >= 0)
        close(j->fd);
    reply(j, status);
    return j->request.kind != ASK_CLOSE;
}

int main(int argc, char **argv)
{
    if (argc != 3 || fcntl(HELPER_SOCKET, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("Tenon's isolate plugin starts this program; it has no other use.\n", stderr);
        return 2;
    }
    /* If a standard stream is closed, shared memory would take its number, and a driver's messages with it.
     */
    int spare;
    while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare < HELPER_SOCKET)
        continue;
    close(spare);
    fork_worker((pid_t)strtol(argv[2], NULL, 10));
    signal(SIGTTOU, SIG_IGN); /* it is not in the terminal's foreground group, but a driver may print */
    start_host();
    while (serve_one())
        continue;
    return EXIT_SUCCESS;
}
