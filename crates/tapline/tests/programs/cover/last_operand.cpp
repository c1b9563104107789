bool allowed(int age, bool paid) {
  return age >= 18 && paid;  // `paid` is never false @3/4
}
int fee(bool member) {
  return member ? 0 : 5;     // never a member @1/2
}
int main() { return allowed(20, true) + allowed(10, true) + fee(false) - 6; }
