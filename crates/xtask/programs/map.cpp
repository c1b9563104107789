// Two threads fill maps of strings, 24 frames deep, for as many allocations as the argument says.
#include <map>
#include <string>
#include <thread>

#include "portable.h"

using Map = std::map<int, std::string>;
constexpr int ENTRIES = 10000;

NOINLINE static size_t fill(int depth) {
    if (depth > 1) {
        volatile size_t size = fill(depth - 1); // Not a tail call, so the frame stays.
        return size;
    }
    Map map;
    for (int i = 0; i < ENTRIES; i++) map.emplace(i * 7919 % ENTRIES, std::string(24 + i % 32, 'x'));
    return map.size();
}

int main(int, char **argv) {
    long rounds = atol(argv[1]) / 2 / (2 * ENTRIES);
    size_t totals[2] = {};
    auto work = [&](size_t *total) {
        for (long round = 0; round < rounds; round++) *total += fill(24);
    };
    std::thread first(work, &totals[0]), second(work, &totals[1]);
    first.join();
    second.join();
    printf("%zu\n", totals[0] + totals[1]);
}
