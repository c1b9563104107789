#include <coroutine>
struct Gen {
  struct promise_type {
    int value = 0;
    Gen get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; } // @hit
    std::suspend_always initial_suspend() noexcept { return {}; } // @hit
    std::suspend_always final_suspend() noexcept { return {}; } // @hit
    std::suspend_always yield_value(int v) { value = v; return {}; } // @hit
    void return_void() {} // @hit
    void unhandled_exception() {} // LCOV_EXCL_LINE
  };
  std::coroutine_handle<promise_type> h;
};
Gen two() {
  co_yield 1; // @hit
  co_await std::suspend_never{}; // @hit
  co_yield 2; // @hit
}
int main() {
  Gen g = two(); // @hit
  while (!g.h.done()) // @hit @2/2
    g.h.resume(); // @hit
  g.h.destroy(); // @hit
}
