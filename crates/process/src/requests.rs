//! What the control channels of both systems have in common.

use std::time::Duration;

/// The longest request or answer, in bytes.
pub const MAX_MESSAGE: u64 = 64 << 10;
/// How long a client may take to send its request, and to take its answer. It keeps the others waiting meanwhile.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause after a client could not be accepted. What was lacking, such as a descriptor, may soon be there again.
pub const RETRY_DELAY: Duration = Duration::from_millis(50);
