inline int clamp(int x) { // @missed
  if (x < 0) // @missed @0/2
    return 0; // @missed
  return x; // @missed
} // @missed
int main() {}
