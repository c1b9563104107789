#include <algorithm>
#include <vector>
std::vector<int> audit;
__attribute__((noinline)) void pay(int cents) {
  if (cents > 100) { // @1/2
    audit.push_back(cents);                 // @missed
    std::sort(audit.begin(), audit.end());  // @missed
    audit.resize(1);                        // @missed
  }
}
int main(int argc, char **) { pay(argc); }
