#ifdef _MSC_VER
#define SHOP_INLINE __forceinline
#define SHOP_OUTLINE __declspec(noinline)
#else
#define SHOP_INLINE inline __attribute__((always_inline))
#define SHOP_OUTLINE __attribute__((noinline))
#endif

// Both units have a copy, of which the linker keeps one.
template <typename T> SHOP_OUTLINE T twice(T value) {
    return value + value; // @twice
}

int stock(int count);
