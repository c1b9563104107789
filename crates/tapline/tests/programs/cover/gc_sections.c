int refund(int cents) { // @missed
  if (cents > 100) // @missed @0/2
    return cents - 5; // @missed
  return cents; // @missed
} // @either
int main(void) { return 0; } // @hit
