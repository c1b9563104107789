//! A run of `check` that has something for every report to show.

use testkit::prelude::*;

/// The source's path from the folder of the run. It is markup, as well as a file in a folder called `a<`.
pub const SOURCE: &str = "a</script><img src=x>.c";

/// Takes three orders, with a snapshot after each.
pub fn run(options: &str) -> Run {
    let scratch = Scratch::new();
    let program = Gcc.build(scratch.copy(source("reports/shop.c"), SOURCE)).name("shop").program();
    let mut shop = program.tapline(&format!("check --exclude portable.h {options}")).dir(&scratch).spawn();
    let pid = shop.announced_pid();
    for _ in 0..3 {
        shop.send("order");
        shop.wait_for("done");
        System::Linux.tapline("snapshot").arg(pid).run().exits(0);
    }
    shop.finish().exits(23)
}

pub fn line(marker: &str) -> u32 {
    testkit::marked_line("reports/shop.c", marker)
}
