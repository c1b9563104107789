//! A program that overwrites the agent's memory.

use testkit::prelude::*;

use super::build;
use super::races::repeats;

fn run(how: impl ToString) -> Run {
    build(Static, "scribble").tapline("leaks --allocators all --export text").arg(how.to_string()).run()
}

#[test]
fn wholesale_damage_is_reported_and_invents_no_leak() {
    for how in ["zeros", "noise"] {
        let run = run(how).exits(0).says("overwrote tapline's records");
        assert_eq!(run.result().gaps("unobserved-process").len(), 1, "{run}");
    }
}

#[test]
fn any_damage_still_gives_a_result() {
    for seed in 0..4 * repeats() {
        let run = run(seed);
        assert!([0, 23].contains(&run.code) && run.result().json["leaks"].is_object(), "seed {seed}: {run}");
    }
}
