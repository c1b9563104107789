/* Runs `SCRIPT ARGUMENT` in two Lua states at once. */
#include "lauxlib.h"
#include "lualib.h"
#include "portable.h"

static void run(void *words) {
    char **argv = words;
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    if (luaL_loadfile(lua, argv[1])) abort();
    lua_pushstring(lua, argv[2]);
    lua_call(lua, 1, 0);
    lua_close(lua);
}

int main(int argc, char **argv) {
    thread_handle other = start_thread(run, argv);
    run(argv);
    join_thread(other);
}
