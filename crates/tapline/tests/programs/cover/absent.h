#ifndef ABSENT_H
#define ABSENT_H

// Debug information does not even name this file.
inline int unused_in_header(int value) { // @missed
    return value ? 1 : 2; // @missed @0/2
} // @missed

#endif
