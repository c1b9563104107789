bool ok() { return true; }
int main() {
  if (ok()) // never false
    return 0;
  return 1; // @missed
}
