// Calls to allocators that run and that do not, and calls that are no allocation sites.
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

static void *volatile sink;

template <typename T> static void make() {
    delete new T; // @ran
}

static void unused() {
    sink = std::realloc(sink, 64); // @never
    sink = new char[3]; // @never
}

int main(int argc, char **) {
    std::vector<int> numbers(100);
    make<int>();
    make<double>();
    sink = std::malloc(1); // @ran
    std::free(sink);
    sink = new (std::nothrow) long; // @ran
    delete static_cast<long *>(sink);
    sink = argc > 1 ? std::calloc(1, 2) : std::malloc(3); // @half
    std::free(sink);
    char room[16];
    sink = new (room) int;
    if (argc > 1) {
        unused();
    }
    sink = nullptr;
}
