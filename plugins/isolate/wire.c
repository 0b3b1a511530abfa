#include <stdalign.h>
#include <sys/socket.h>

#include "protocol.h"

ssize_t wire_send(int socket, const message *head, const void *payload, int fd, size_t sent, int flags)
{
    struct iovec pieces[2];
    struct msghdr packet = {.msg_iov = pieces};
    size_t of_payload = sent > sizeof *head ? sent - sizeof *head : 0;
    if (sent < sizeof *head)
        pieces[packet.msg_iovlen++] = (struct iovec){(char *)head + sent, sizeof *head - sent};
    if (head->payload_bytes)
        pieces[packet.msg_iovlen++] =
            (struct iovec){(char *)payload + of_payload, (size_t)head->payload_bytes - of_payload};

    alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof fd)] = {0};
    if (fd >= 0 && sent == 0) {
        packet.msg_control = rights;
        packet.msg_controllen = sizeof rights;
        struct cmsghdr *entry = CMSG_FIRSTHDR(&packet);
        entry->cmsg_len = CMSG_LEN(sizeof fd);
        entry->cmsg_level = SOL_SOCKET;
        entry->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(entry), &fd, sizeof fd);
    }
    return sendmsg(socket, &packet, flags | MSG_NOSIGNAL);
}
