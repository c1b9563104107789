/* A thread supplies pages on demand, and counts them. The heap is large enough for tapline to consider a clone. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "portable.h"

#define SIZE (1 << 20)
#define BALLAST (48 << 20)

static int faults;
static _Atomic int events;
static void *volatile ballast;

static void pager(void *unused) {
    struct uffd_msg message;
    while (read(faults, &message, sizeof message) == sizeof message) {
        events++;
        struct uffdio_zeropage page = {.range = {message.arg.pagefault.address & ~4095ul, 4096}};
        ioctl(faults, UFFDIO_ZEROPAGE, &page);
    }
}

/* Only root may handle the kernel's own faults, and hear of forks. */
static int open_faults(int flags, int features) {
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    faults = syscall(SYS_userfaultfd, flags);
    return faults >= 0 && ioctl(faults, UFFDIO_API, &api) == 0;
}

static volatile char *map_on_demand(int sharing) {
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register area = {.range = {(unsigned long)memory, SIZE}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(faults, UFFDIO_REGISTER, &area) != 0) perror("register"), exit(1);
    return memory;
}

int main(void) {
    ballast = memset(malloc(BALLAST), 1, BALLAST);
    if (!open_faults(0, UFFD_FEATURE_EVENT_FORK) && !open_faults(UFFD_USER_MODE_ONLY, 0)) return perror("open"), 1;
    volatile char *shared = map_on_demand(MAP_SHARED), *own = map_on_demand(MAP_PRIVATE);
    start_thread(pager, NULL);
    shared[0] = own[0] = 1;

    announce();
    while (read_line()) fprintf(stderr, "events: %d\n", events);
}
