#define OTHER_FLAGS
#include "linked.h"

int other_object(int value) { return clamp<int>(value + 10, 5); }
