//! Both jobs in one run.
