"""Limits and timeouts for model calls."""

# A single call

CALL_TIMEOUT_SECONDS = 300.0
"""The timeout of a call in a build or an evaluation. Some clients have none of their own."""
ATTEMPTS = 3
"""The maximum number of responses to one prompt. Each reprompt states the previous error."""
RETRIES = 5
"""Retries after transient errors: about 15 seconds of backoff in total."""
BUILD_RETRIES = 8
"""Retries in an initial build or an evaluation: over a minute, most rate limits' window."""
FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_MULTIPLE = 60
"""The backoff doubles until it reaches this multiple of `FIRST_WAIT_SECONDS`."""
MAX_RETRY_SECONDS = 600.0
"""No retry starts later than this after the first attempt."""
WARN_AFTER_ATTEMPTS = 4
MAX_SYSTEM_ROLE_PROBES = 3
"""How many rejected prompts are resent without the system role, in case that was the cause."""

# Many calls

MAX_CONCURRENCY = 8
CIRCUIT_FAILURE_THRESHOLD = 3
"""The number of consecutive unanswered calls that opens a circuit breaker."""
FIRST_COOLDOWN_SECONDS, MAX_COOLDOWN_SECONDS = 1.0, 30.0
"""The doubling interval between an open circuit breaker's probes."""
MAX_FAILURES = 10
"""A job stops once this many calls have failed permanently, if they outnumber its results."""
LEASE_SECONDS = 9.0
"""A dead worker's claims expire after this long."""
CLAIM_POLL_SECONDS = 0.1

# Induction

QUESTIONS_PER_ROUND = 8
MAX_UNPRODUCTIVE_ROUNDS = 3
"""Sampled induction stops after this many consecutive rounds add no operation."""
MAX_INDUCTION_QUESTIONS = 240
MAX_INDUCED_OPERATIONS = 1_000
INDUCTION_SAMPLE_SIZE = 1_000
INDUCTION_ANCHOR_COUNT = 32
"""The number of questions by which a later build recognizes mostly the same pool."""
MAX_INDUCTION_FAILURES = 2 * MAX_UNPRODUCTIVE_ROUNDS * QUESTIONS_PER_ROUND
"""A model that cannot induce may still parse well, so this many invalid responses are allowed."""

# Parsing a pool

GROUP_SIZE = 20
MAX_GROUP_BYTES = 8_000
"""With the prompt and response, a group fits 4k tokens, to which Ollama silently truncates."""
MAX_GROUP_PROBES = 2
"""Grouping stops if this many groups fail before any has succeeded."""
MIN_GROUP_SUCCESS_RATE, GROUP_SUCCESS_SAMPLE_SIZE = 1 / 3, 60
"""Grouping also stops if its success rate is below the minimum after this many examples."""
AUDIT_SAMPLE_SIZE, AUDIT_MISMATCH_THRESHOLD = 8, 3
"""An audit parses 8 examples individually, and fails if 3 differ from their group's results."""

# Parsing a query

QUERY_ATTEMPTS = 2
MAX_CACHED_QUERIES = 4_096
MAX_PROMPT_OPERATIONS = 100

# Embeddings

EMBEDDING_BATCH_SIZE = 128
EMBEDDING_TIMEOUT_SECONDS = 30.0
"""The timeout for embedding a single text, where the caller gives none."""
MIN_SAME_MODEL_COSINE = 0.99
