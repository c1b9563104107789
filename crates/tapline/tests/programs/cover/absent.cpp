// Functions that produce no code, and others that only look so.
#include "absent.h"

#define EXPORT
#define GUARDED_BY(lock)

class Account {
  public:
    Account() = default;
    int balance() const { return cents; } // @hit
    EXPORT void deposit(int more) GUARDED_BY(lock) { // @missed
        cents += more; // @missed
    } // @missed
    template <class T> T as() const { return T(cents); } // @missed

  private:
    int cents = 0;
};

#ifdef ELSEWHERE
inline int on_another_system() { return 1; } // @absent
#else
inline int used_here() { return 0; } // @hit
inline int unused_here() { return 2; } // @missed
#endif

#if 0
inline int dead() { it's gone } // @absent
#endif

consteval int at_compile_time() { return 3; } // @absent
inline int left_out() { return 4; } // LCOV_EXCL_LINE @absent

int main() {
    auto generic = [](auto value) { // @either
        return value + 1; // @missed
    }; // @either
    (void)generic;
    return Account().balance() + used_here();
}
