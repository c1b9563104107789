#include <coroutine>
#include <cstdio>
#include <exception>
struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); } // LCOV_EXCL_LINE
  };
};
Task serve(int request) {
  co_await std::suspend_never{}; // @hit
  if (request < 0) { // @hit @1/2
    std::puts("refused"); // @missed
    std::puts("and logged"); // @missed
    co_return; // @missed
  }
  for (int i = 0; i < request; i++) // @hit @2/2
    std::puts("served"); // @hit
}
int main(int argc, char **) {
  serve(argc); // @hit
}
