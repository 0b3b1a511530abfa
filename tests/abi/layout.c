/* Compiles only while the headers keep the layout and the values of release 1.0. */
#include <stdalign.h>
#include <tenon/inspect.h>

#define HERE(wide, arm, x86) (sizeof(void *) == 8 ? (wide) : alignof(int64_t) == 8 ? (arm) : (x86))

#define FIXED(type, ...) _Static_assert(sizeof(type) == HERE(__VA_ARGS__), #type " has changed its size");
#define GROWS(type, ...) _Static_assert(sizeof(type) >= HERE(__VA_ARGS__), #type " has shrunk");
#define MEMBER(type, member, ...)                                                                            \
    _Static_assert(offsetof(type, member) == HERE(__VA_ARGS__), #type "." #member " has moved");
#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed its value");

// NOLINTBEGIN(bugprone-branch-clone): targets often agree
#include "1.0/layout.def"
// NOLINTEND(bugprone-branch-clone)

_Static_assert(TENON_MAX_RANK == 8 && TENON_UNKNOWN + 1 == 0 && TENON_ALIGNMENT == 64,
               "a constant has changed");
