#include <cassert>
using Fn = void (*)();
struct Job { Fn run; void *a, *b; Job *next; };
struct Queue { long id; Job first; void add(Fn, void *, void *); };
void Queue::add(Fn run, void *a, void *b) {
  assert(run);
  Job *job;
  if (!first.run) {
    job = &first;
  } else {
    job = new Job();        // @missed
    job->next = first.next; // @missed
    first.next = job;       // @missed
  }
  job->run = run;
  job->a = a;
  job->b = b;
}
Queue q;
int main() {
  auto volatile add = &Queue::add;
  (q.*add)([] {}, &q, &q);
}
