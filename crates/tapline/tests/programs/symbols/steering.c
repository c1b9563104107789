/* Two line numbers that are easy to find in the PDB: 0x717171 and 0x727272. */
int main(void) {
    volatile int count = 0;
#line 7434609
    count++;
#line 7500402
    count++;
#line 9
    return count;
}
