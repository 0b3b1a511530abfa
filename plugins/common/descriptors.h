/* Keeps descriptors off the numbers of the standard streams. A daemon may have closed those and still print,
 * and what it prints must not land in a plugin's socket, device or shared memory. */
#ifndef COMMON_DESCRIPTORS_H
#define COMMON_DESCRIPTORS_H

/* Fills the closed ones among 0, 1 and 2 with descriptors that refuse reads and writes, so that whatever is
 * opened meanwhile, by a driver too, gets a higher number. Returns what stdio_unplug() needs. */
unsigned stdio_plug(void);
void stdio_unplug(unsigned plugged); /* keeps errno */

/* Takes over `fd`, and gives it back under a number above 2, or -1 with errno set. Passes -1 on. */
int above_stdio(int fd);

/* Yields the descriptor that `expression` opens, which is never a standard stream's even for a moment. */
#define OPEN_ABOVE_STDIO(expression)                                                                         \
    __extension__({                                                                                          \
        unsigned plugged_ = stdio_plug();                                                                    \
        int opened_ = above_stdio(expression); /* another thread may have pulled its plug */                 \
        stdio_unplug(plugged_);                                                                              \
        opened_;                                                                                             \
    })

#endif
