/* Runs a Lua script, which gets the remaining arguments as `...`. */
#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

static int plant_leak(lua_State *lua) {
    planted = malloc(1234); // @leak
    planted = NULL;
    return 0;
}

int main(int argc, char **argv) {
    int leaks = take_leak_flag(&argv);
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    if (leaks) {
        lua_pushcfunction(lua, plant_leak);
        lua_call(lua, 0, 0);
    }
    int failed = luaL_loadfile(lua, argv[1]);
    if (!failed) {
        int count = 0;
        while (argv[2 + count]) lua_pushstring(lua, argv[2 + count++]);
        failed = lua_pcall(lua, count, 0, 0);
    }
    if (failed) fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return failed != 0;
}
