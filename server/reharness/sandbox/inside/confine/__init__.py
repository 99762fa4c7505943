"""The trusted part: what confines a case, and what ends it."""
