#include <vector>
#include "o2_function_moved.h"
int size(const Box &b) { // @missed
  return b.get(); // @missed
} // @either
long count(const std::vector<int> &v) { // @missed
  return v.size(); // @missed
} // @either
int main() {}
