//! Standing in for OpenCppCoverage and LeakDiag.
