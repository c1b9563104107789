#include <type_traits>
template <class T>
#ifdef SFINAE
typename std::enable_if<!std::is_same<T, char>::value, int>::type
#else
int
#endif
f(T x) {
  if (x > 1) // @2/2
    return 1;
  return 0;
}
int main() {
  return f(2) + f(0) + f(2L) + f(short(0)) - 2;
}
