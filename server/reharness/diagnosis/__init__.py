"""Why a trace failed, read from the trace alone. Nothing here calls a model."""
