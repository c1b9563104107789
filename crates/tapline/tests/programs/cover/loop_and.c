int count(int n, int limit) {
  int i = 0;
  while (i < n && i < limit) /* `i < limit` is never false */ // @3/4
    i++;
  return i;
}
int main(void) {
  return count(3, 100) - 3;
}
