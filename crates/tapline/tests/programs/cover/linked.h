template <typename T> T clamp(T value, T limit) {
#ifdef OTHER_FLAGS
    static volatile T spare[3];
    spare[0] = value, spare[1] = limit, spare[2] = value + limit;
#endif
    if (value > limit) // @hit
        return limit; // @hit
    return value; // @hit
}
