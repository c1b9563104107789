/* Containers that are dropped take their elements with them. */
#include "leak.h"

#include <map>
#include <string>
#include <vector>

int main() {
    std::map<int, std::string> balanced;
    for (int i = 0; i < 100; i++) balanced[i] = std::string(i, 'x');

    auto *numbers = new std::vector<int>;   // @lost *
    numbers->reserve(250);                  // @indirect 1000
    lose(numbers);
}
