/* Runs an SQL script on a database in memory, and prints its rows. */
#include "driver.h"
#include "sqlite3.h"

static int plant_leak(void *unused, int count, char **values, char **names) {
    planted = malloc(1234); // @leak
    planted = NULL;
    return 0;
}

static int print_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++) printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < count ? '|' : '\n');
    return 0;
}

int main(int argc, char **argv) {
    static char script[1 << 16];
    int leaks = take_leak_flag(&argv);
    FILE *file = fopen(argv[1], "rb");
    if (!file || fread(script, 1, sizeof script - 1, file) == 0 || !feof(file)) {
        fprintf(stderr, "%s is missing, empty or too long\n", argv[1]);
        return 2;
    }
    fclose(file);

    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    /* A fixed seed, so that two runs take the same paths. */
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 1, NULL);
    if (leaks) sqlite3_exec(database, "SELECT 1", plant_leak, NULL, NULL);
    int failed = sqlite3_exec(database, script, print_row, NULL, NULL);
    if (failed) fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    sqlite3_close(database);
    sqlite3_shutdown();
    return failed != 0;
}
