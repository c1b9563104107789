// `family CHILD` runs CHILD a number of times.
#include "portable.h"

int shared_part(int who);

int main(int count, char **arguments) {
    int sum = shared_part(WHO);
    for (int left = WHO == 1 ? atoi(arguments[2]) : 0; left > 0; left--) sum += run_child(arguments[1], "");
    return WHO == 1 ? printf("%d\n", sum) < 0 : sum;
}
